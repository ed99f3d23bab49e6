"""NumPy's matmul on top of a device that multiplies 8-bit matrices.

Read in this order to follow one product down:

    opening, device     what users call
    product             checks the operands (shapes, dtypes) and picks a method
    jobs                runs 8-bit products on the device, whose memory `heap` manages

That is all an int8 product needs. The rest:

    pieces              streams a job that does not fit the device
    slices, integers    wider integers, as sums of 8-bit products
    floats              floats likewise, by way of `digits` and `ozaki`
    group, shares       one product on several devices
    weights, packing    4-bit and sparse weights, and the bytes that the array takes them as
    formats             products of bfloat16, and of quantised weights
    array, streams, profile, limits
"""
