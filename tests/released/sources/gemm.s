.version 1
.config rows=4 cols=4
.const  M=6, K=8, N=4
.buffer a, b, c=5

load    slot=a target=activation local=0 length=M*K
load    slot=b target=weight     local=0 length=K*N  signal=matrix
matmul  wait=load signal=store
        activation=0 activation_point_stride=K points=M depth=K
        weight=0 weight_row_stride=N weight_step_stride=4*N
        accumulator=0
store   wait=matrix slot=c accumulator=0 columns=N rows=M row_stride=4*N
