"""When each of four commands ran on the RTL, and the bursts that it made."""

from by_hand import COMMANDS, A, B, open_tiny, run

from tilemac_sim.probe.timeline import Timeline
from tilemac_spec.encoding import encode

driver = open_tiny("sim:probe?latency=40")
timeline = Timeline(driver.transport)
run(driver, encode(COMMANDS), [A, B], (4, 4))

[job] = timeline.jobs()
for span in timeline.commands():
    name = type(span.command).__name__
    print(f"{name:7} from {span.start - job.start} to {span.finish - job.start}")
    for burst in timeline.bursts():
        if burst.place == span.place and not burst.fetch:
            asked, data = burst.start - job.start, burst.beats[0] - job.start
            print(f"    burst of {len(burst.beats)} beats: address in {asked}, data from {data}")
print(f"the job took {job.end - job.start} cycles")
