"""The formats in which the array takes its operands, and how weights lie in each."""

import enum

#: A bfloat16 pass keeps this many bits of each product below the point of its largest one.
ALIGNED_BITS = 24
#: The only NaN that a bfloat16 product gives.
NAN_BITS = 0x7FC00000


class Format(enum.IntEnum):
    """What a `Matmul` multiplies. Each but the first needs the Config option of its name.

    Stored weights are rows of bytes with the columns side by side, whatever the array's size. They
    come in blocks of `block_rows` rows, and each block holds `block_depth` rows of the matrix.
    """

    INT8 = 0
    BF16 = 1
    INT4 = 2
    SPARSE = 3

    @property
    def nbytes(self) -> int:
        """Bytes in an activation, and in one column of a stored row of weights."""
        return 2 if self is Format.BF16 else 1

    @property
    def block_depth(self) -> int:
        """Rows of the matrix in one block."""
        return (1, 1, 2, 8)[self]

    @property
    def block_rows(self) -> int:
        """Stored rows in one block."""
        return 5 if self is Format.SPARSE else 1

    def stored_rows(self, depth: int) -> int:
        """The stored rows of the blocks that cover this depth."""
        return -(-depth // self.block_depth) * self.block_rows

    def step(self, rows: int) -> int:
        """The depth of one pass through an array of so many rows."""
        return (rows, rows // 2, rows, 2 * rows)[self]

    def vector_bytes(self, rows: int) -> int:
        """The bytes of activations that such a pass takes in a cycle."""
        return self.step(rows) * self.nbytes

    def load_cycles(self, rows: int) -> int:
        """Cycles that one pass's weights take to enter such an array, at a byte for each column."""
        return self.stored_rows(self.step(rows)) * self.nbytes
