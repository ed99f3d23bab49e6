.version 1
.config rows=4 cols=4 bus_bits=32 activation_kib=4 weight_kib=4 parameter_kib=4 accumulator_rows=128 contexts=4 lanes=2 bf16=0 int4=0 sparse=0
.buffer buffer0=0
.buffer buffer1=1

load target=weight local=0 length=108 local_row_stride=4 slot=buffer1 row_stride=4  # 0
fill target=activation local=0 length=27 local_plane_stride=27 value=-2  # 1
fill target=activation local=27 length=6 planes=5 local_plane_stride=27 value=-2  # 2
fill target=activation local=51 length=3 planes=5 local_plane_stride=27 value=-2  # 3
load signal=matrix target=activation local=33 length=18 local_row_stride=3 planes=5 local_plane_stride=27 slot=buffer0 offset=256 row_stride=3 plane_stride=18  # 4
matmul wait=load signal=store activation=0 weight=0 accumulator=0 activation_zero=-2 weight_row_stride=4 points=7 activation_point_stride=3 lines=4 activation_line_stride=27 depth=9 weight_step_stride=16 taps_y=3 activation_tap_y_stride=27 weight_tap_y_stride=36 weight_tile_stride=4 accumulator_tile_stride=28  # 5
load target=parameter local=0 length=16 local_row_stride=16 slot=buffer1 offset=108 row_stride=16  # 6
load target=parameter local=16 length=16 local_row_stride=16 slot=buffer1 offset=124 row_stride=16  # 7
load signal=store target=parameter local=32 length=16 local_row_stride=16 slot=buffer1 offset=140 row_stride=16  # 8
configure wait=load add_bias=true scale_by_column=true rounding=half_away early=31 output_offset=-119 low=-119 high=-1 columns=4 multipliers=16 shifts=32  # 9
vector wait=matrix slot=buffer0 columns=4 accumulator_tile_stride=28 rows=7 row_stride=4 planes=4 plane_stride=28 accumulator_plane_stride=7 from_accumulators=true  # 10
fill target=activation local=246 length=27 planes=2 local_plane_stride=27 value=-2  # 11
fill target=activation local=165 length=6 planes=3 local_plane_stride=27 value=-2  # 12
fill target=activation local=189 length=3 planes=3 local_plane_stride=27 value=-2  # 13
load signal=matrix target=activation local=171 length=18 local_row_stride=3 planes=3 local_plane_stride=27 slot=buffer0 offset=310 row_stride=3 plane_stride=18  # 14
matmul wait=load signal=store activation=165 weight=0 accumulator=28 activation_zero=-2 weight_row_stride=4 points=7 activation_point_stride=3 lines=3 activation_line_stride=27 depth=9 weight_step_stride=16 taps_y=3 activation_tap_y_stride=27 weight_tap_y_stride=36 weight_tile_stride=4 accumulator_tile_stride=21  # 15
configure add_bias=true scale_by_column=true rounding=half_away early=31 output_offset=-119 low=-119 high=-1 columns=4 multipliers=16 shifts=32  # 16
vector wait=matrix signal=load slot=buffer0 offset=112 accumulator=28 columns=4 accumulator_tile_stride=21 rows=7 row_stride=4 planes=3 plane_stride=28 accumulator_plane_stride=7 from_accumulators=true  # 17
load wait=store target=parameter local=48 length=196 local_row_stride=196 slot=buffer0 row_stride=196  # 18
load signal=store target=parameter local=244 length=256 local_row_stride=256 slot=buffer1 offset=156 row_stride=256  # 19
configure wait=load look_up=true copy_table=true table=244  # 20
vector signal=load slot=buffer0 offset=256 columns=196 row_stride=196 first=48  # 21
load wait=store signal=store target=parameter local=500 length=196 local_row_stride=196 slot=buffer0 offset=256 row_stride=196  # 22
configure combine=multiply first_offset=119 second_offset=128 output_multiplier=1716216813 output_shift=37 output_rounding=half_away output_early=31 output_offset=11 low=-128 high=127  # 23
vector wait=load signal=load slot=buffer0 offset=512 columns=196 row_stride=196 first=48 has_second=true second=500  # 24
load wait=store signal=store target=parameter local=696 length=8 local_row_stride=4 planes=2 local_plane_stride=8 slot=buffer0 offset=512 row_stride=4 plane_stride=28  # 25
configure combine=max low=-128 high=127  # 26
vector wait=load slot=buffer0 offset=128 columns=4 row_stride=4 first=696 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 27
load signal=store target=parameter local=712 length=12 local_row_stride=4 planes=2 local_plane_stride=12 slot=buffer0 offset=520 row_stride=4 plane_stride=28  # 28
configure combine=max low=-128 high=127  # 29
vector wait=load slot=buffer0 offset=132 columns=4 row_stride=4 first=712 taps_x=3 tap_x_stride=4 taps_y=2 tap_y_stride=12  # 30
load signal=store target=parameter local=736 length=8 local_row_stride=4 planes=2 local_plane_stride=8 slot=buffer0 offset=532 row_stride=4 plane_stride=28  # 31
configure combine=max low=-128 high=127  # 32
vector wait=load slot=buffer0 offset=136 columns=4 row_stride=4 first=736 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 33
load signal=store target=parameter local=752 length=8 local_row_stride=4 planes=3 local_plane_stride=8 slot=buffer0 offset=568 row_stride=4 plane_stride=28  # 34
configure combine=max low=-128 high=127  # 35
vector wait=load slot=buffer0 offset=140 columns=4 row_stride=4 first=752 taps_x=2 tap_x_stride=4 taps_y=3 tap_y_stride=8  # 36
load signal=store target=parameter local=776 length=12 local_row_stride=4 planes=3 local_plane_stride=12 slot=buffer0 offset=576 row_stride=4 plane_stride=28  # 37
configure combine=max low=-128 high=127  # 38
vector wait=load slot=buffer0 offset=144 columns=4 row_stride=4 first=776 taps_x=3 tap_x_stride=4 taps_y=3 tap_y_stride=12  # 39
load signal=store target=parameter local=812 length=8 local_row_stride=4 planes=3 local_plane_stride=8 slot=buffer0 offset=588 row_stride=4 plane_stride=28  # 40
configure combine=max low=-128 high=127  # 41
vector wait=load slot=buffer0 offset=148 columns=4 row_stride=4 first=812 taps_x=2 tap_x_stride=4 taps_y=3 tap_y_stride=8  # 42
load signal=store target=parameter local=836 length=8 local_row_stride=4 planes=2 local_plane_stride=8 slot=buffer0 offset=652 row_stride=4 plane_stride=28  # 43
configure combine=max low=-128 high=127  # 44
vector wait=load slot=buffer0 offset=152 columns=4 row_stride=4 first=836 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 45
load signal=store target=parameter local=852 length=12 local_row_stride=4 planes=2 local_plane_stride=12 slot=buffer0 offset=660 row_stride=4 plane_stride=28  # 46
configure combine=max low=-128 high=127  # 47
vector wait=load slot=buffer0 offset=156 columns=4 row_stride=4 first=852 taps_x=3 tap_x_stride=4 taps_y=2 tap_y_stride=12  # 48
load signal=store target=parameter local=876 length=8 local_row_stride=4 planes=2 local_plane_stride=8 slot=buffer0 offset=672 row_stride=4 plane_stride=28  # 49
configure combine=max low=-128 high=127  # 50
vector wait=load signal=load slot=buffer0 offset=160 columns=4 row_stride=4 first=876 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 51
configure output_multiplier=1073741824 output_shift=32 output_rounding=half_away low=-128 high=127  # 52
vector slot=buffer0 offset=192 columns=4 row_stride=4 first=696 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 53
configure output_multiplier=1431655766 output_shift=33 output_rounding=half_away low=-128 high=127  # 54
vector slot=buffer0 offset=196 columns=4 row_stride=4 first=712 taps_x=3 tap_x_stride=4 taps_y=2 tap_y_stride=12  # 55
configure output_multiplier=1073741824 output_shift=32 output_rounding=half_away low=-128 high=127  # 56
vector slot=buffer0 offset=200 columns=4 row_stride=4 first=736 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 57
configure output_multiplier=1431655766 output_shift=33 output_rounding=half_away low=-128 high=127  # 58
vector slot=buffer0 offset=204 columns=4 row_stride=4 first=752 taps_x=2 tap_x_stride=4 taps_y=3 tap_y_stride=8  # 59
configure output_multiplier=1908874354 output_shift=34 output_rounding=half_away low=-128 high=127  # 60
vector slot=buffer0 offset=208 columns=4 row_stride=4 first=776 taps_x=3 tap_x_stride=4 taps_y=3 tap_y_stride=12  # 61
configure output_multiplier=1431655766 output_shift=33 output_rounding=half_away low=-128 high=127  # 62
vector slot=buffer0 offset=212 columns=4 row_stride=4 first=812 taps_x=2 tap_x_stride=4 taps_y=3 tap_y_stride=8  # 63
configure output_multiplier=1073741824 output_shift=32 output_rounding=half_away low=-128 high=127  # 64
vector slot=buffer0 offset=216 columns=4 row_stride=4 first=836 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 65
configure output_multiplier=1431655766 output_shift=33 output_rounding=half_away low=-128 high=127  # 66
vector slot=buffer0 offset=220 columns=4 row_stride=4 first=852 taps_x=3 tap_x_stride=4 taps_y=2 tap_y_stride=12  # 67
configure output_multiplier=1073741824 output_shift=32 output_rounding=half_away low=-128 high=127  # 68
vector signal=load slot=buffer0 offset=224 columns=4 row_stride=4 first=876 taps_x=2 tap_x_stride=4 taps_y=2 tap_y_stride=8  # 69
load wait=store signal=store target=parameter local=892 length=36 local_row_stride=4 slot=buffer0 offset=128 row_stride=4  # 70
configure low=-128 high=127  # 71
vector wait=load slot=buffer0 columns=4 rows=9 row_stride=8 first=892 first_row_stride=4  # 72
load wait=store signal=store target=parameter local=928 length=36 local_row_stride=4 slot=buffer0 offset=192 row_stride=4  # 73
configure low=-128 high=127  # 74
vector wait=load signal=load slot=buffer0 offset=4 columns=4 rows=9 row_stride=8 first=928 first_row_stride=4  # 75
load wait=store signal=store target=parameter local=964 length=8 rows=3 local_row_stride=8 planes=3 local_plane_stride=24 slot=buffer0 row_stride=24 plane_stride=8  # 76
configure low=-128 high=127  # 77
vector wait=load slot=buffer0 offset=128 columns=8 rows=3 row_stride=8 planes=3 plane_stride=24 first=964 first_row_stride=8 first_plane_stride=24  # 78
