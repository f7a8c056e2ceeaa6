"""What flights are checked against."""

from dataclasses import dataclass, field

from uncrew.analytics.crossings.airspace_index import AirspaceIndexCache
from uncrew.analytics.findings.thresholds import Thresholds


@dataclass(frozen=True)
class Checks:
    """`airspace` is the name of a mirror, and `terrain` that of a GeoTIFF."""

    airspace: str | None = None
    terrain: str | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)

    def open_airspaces(self) -> AirspaceIndexCache | None:
        return AirspaceIndexCache(self.airspace, self.terrain) if self.airspace else None
