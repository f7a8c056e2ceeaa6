"""What becomes of a group of bundles when some of its drones cannot be written."""

from collections.abc import Mapping, Sequence

from uncrew.archive.journal.held import held_up, set_aside
from uncrew.archive.journal.segments import Journal, Segment
from uncrew.archive.write.bundles import EventBundle, unpack_events
from uncrew.errors import UncrewError
from uncrew.retries import warn_throttled


def set_drones_aside(
    bundles: Sequence[EventBundle], causes: Mapping[str, str], journal: Journal
) -> list[EventBundle]:
    """Returns the bundles that are now done with. One that was set aside before stays so."""
    if not all(bundle.progress.segment for bundle in bundles):
        raise UncrewError(held_up(causes))  # another source has no journal to wait in
    warn_throttled("held", f"{held_up(causes)}; its events wait in raw/, and others go on")
    new = [bundle for bundle in bundles if not Segment(bundle.progress.segment).is_held]
    set_aside(unpack_events(new), causes, journal)
    return [
        bundle
        for bundle in bundles
        if not Segment(bundle.progress.segment).is_held
        or causes.keys().isdisjoint(unpack_events([bundle])["uav"].unique().to_pylist())
    ]
