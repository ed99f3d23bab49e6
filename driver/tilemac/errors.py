"""The errors that are not plain misuse. Misuse raises ValueError or TypeError, as in NumPy."""


class TilemacError(Exception):
    """The base of tilemac's own errors."""


class DeviceNotFound(TilemacError):
    """No tilemac device answers at the URI, or it went away."""


class FirmwareMismatch(TilemacError):
    """The gateware or the firmware is of another version than this driver."""


class DeviceFault(TilemacError):
    """The device stopped a submission.

    `cause` is a `tilemac_spec.faults.Cause`, `command` is an index into the command buffer, and
    the cause says what `address` is the address of.
    """

    def __init__(self, message: str, *, cause: int = 0, command: int = 0, address: int = 0) -> None:
        super().__init__(message)
        self.cause, self.command, self.address = cause, command, address


class DeviceTimeout(TilemacError):
    """The device made no progress for too long."""


class OutOfDeviceMemory(TilemacError):
    """An allocation does not fit the device's memory."""


class CompileError(TilemacError):
    """A program cannot be lowered to commands for this device."""


class ToolchainError(TilemacError):
    """A tool is missing, or a build failed."""


class OutOfHostMemory(TilemacError, MemoryError):
    """A job does not fit the host's memory. It is a MemoryError, as in NumPy."""
