"""NumPy's arrays and products, on top of a device that multiplies 8-bit matrices.

Read in this order to follow one product down:

    opening, device     what users call
    matmul/product      checks the operands and picks a method
    matmul/jobs         compiles 8-bit products
    launch, residency   run any Executable, and keep device memory for it

That is all an int8 product needs. The rest:

    matmul/pieces       streams a product that does not fit the device
    numerics/, weights  wider integers, floats and packed weights, as sums of 8-bit products
    graph/, conv/       graphs: of models, of convolutions, and of copies of an array
    arguments           binds whole arrays by name, for `handwritten` and saved kernels
    array, streams, profiling/, group/
"""
