"""From what a user gives as the destination to its address, and to the options that a load into it has."""

from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.sink import Sink
from ladle.errors import UsageError
from ladle.messages import Option
from ladle.options import Options


def locate(dest: str | Sink | Address, options: Options) -> tuple[Address, Options]:
    """Return the destination's address and the options to load with, or raise if the two do not go together.

    An address is taken to come from an earlier call, together with its options.
    """
    if isinstance(dest, Address):
        return dest, options
    if not isinstance(dest, str):
        from ladle.destinations.sink.locate import locate_sink

        return locate_sink(dest, options)
    address = Address.parse(dest)
    if address.kind == "sink":
        from ladle.destinations.sink.locate import locate_named_sink

        return locate_named_sink(address.shown, options)
    if address.output:
        from ladle.destinations.file.destination import options_for_file

        return address, options_for_file(address, options)
    if (options.mode != "append" or options.atomic) and not destination_class(address.kind).can_merge:
        unfit = Option("atomic" if options.atomic else "mode")
        raise UsageError(f"{address.shown} can only be appended to. Leave out ", unfit, ".")
    return address, options
