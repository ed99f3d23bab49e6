"""The bridge on a memory that stalls at random, and answers late."""

import random
from collections import deque

import pytest
from amaranth.sim import Simulator

from tilemac_hw.soc.bridge import Bridge
from tilemac_hw.soc.host_port import MOST_UNANSWERED
from tilemac_spec.link import Op, Outcome, Verdict

#: The bytes from here carry into the top byte of an address, and the last has nothing behind it.
START, COUNT = 0x7EFF_FFF0, 40


@pytest.mark.parametrize("pipelined", [False, True])
def test_a_reply_ends_only_when_every_byte_has_been_answered(pipelined):
    bridge = Bridge(memory_bytes=1 << 31, wait_cycles=8, pipelined=pipelined)
    rng, cells, unanswered, most = random.Random(0), {}, deque(), [0]
    data, address = rng.randbytes(COUNT), START.to_bytes(4, "little")
    requests = [
        bytes([0, Op.OPEN]),
        bytes([0, Op.WRITE_MEMORY]) + address + data,
        bytes([1, Op.READ_MEMORY]) + address + bytes([COUNT - 1]),
        bytes([2, Op.READ_MEMORY]) + address + bytes([COUNT]),
    ]
    replies = [bytearray()]

    async def host(ctx):
        ctx.set(bridge.requests.valid, 1)
        for request in requests:
            for token in [*({"byte": byte} for byte in request), {"end": 1}]:
                ctx.set(bridge.requests.payload, token)
                await ctx.tick().until(bridge.requests.ready)
        ctx.set(bridge.requests.valid, 0)

    async def memory_and_line(ctx):
        request, answer = bridge.memory.request, bridge.memory.answer
        resumes = 0
        for cycle in range(20_000):
            # Each stops for long spells, so that every queue fills.
            due = cycle % 300 > 150 if pipelined else rng.random() < 0.2
            due &= cycle >= resumes
            ctx.set(answer.valid, bool(unanswered) and due)
            if unanswered and due:
                ctx.set(answer.payload, unanswered.popleft())
            ctx.set(request.ready, rng.random() < 0.6)
            ctx.set(bridge.replies.ready, cycle % 470 > 200)
            if ctx.get(request.valid & request.ready):
                access = ctx.get(request.payload)
                if access.address == START + COUNT - 1:
                    resumes = cycle + 600  # A reply has ample time to end too soon.
                if access.write:
                    cells[access.address] = access.data
                found = {
                    "data": cells.get(access.address, 0),
                    "missed": access.address not in cells,
                }
                unanswered.append(found)
                most[0] = max(most[0], len(unanswered))
            if ctx.get(bridge.replies.valid & bridge.replies.ready):
                token = ctx.get(bridge.replies.payload)
                if not token.end:
                    replies[-1].append(token.byte)
                else:
                    assert not unanswered
                    replies.append(bytearray())
            await ctx.tick()
            if len(replies) > len(requests):
                return

    simulator = Simulator(bridge)
    simulator.add_clock(1e-8)
    simulator.add_testbench(host, background=True)
    simulator.add_testbench(memory_and_line)
    simulator.run()
    assert cells == dict(enumerate(data, START))
    assert replies[:4] == [
        bytes([Verdict.ACCEPTED, 0, 2, 0, 0, 8, Outcome.DONE]),
        bytes([Verdict.ACCEPTED, 0, Outcome.DONE]),
        bytes([Verdict.ACCEPTED, 1, *data, Outcome.DONE]),
        bytes([Verdict.ACCEPTED, 2, *data, 0, Outcome.BAD_ADDRESS]),
    ]
    assert most[0] == (MOST_UNANSWERED if pipelined else 1)
