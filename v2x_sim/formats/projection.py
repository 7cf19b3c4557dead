"""Projects latitude and longitude onto a local tangent plane."""

from dataclasses import dataclass

import numpy as np

from v2x_sim.array_types import FloatArray


@dataclass(frozen=True)
class LocalTangentPlane:
    """An east-north coordinate system with its origin at this point on the WGS 84 ellipsoid."""

    latitude_deg: float
    longitude_deg: float

    def project_points(self, latitude_deg: FloatArray, longitude_deg: FloatArray) -> FloatArray:
        """Return shape (point, 2): metres east and north. At 100 km, the error is -4 m."""
        from pymap3d import geodetic2enu

        east_m, north_m, _ = geodetic2enu(
            latitude_deg, longitude_deg, 0.0, self.latitude_deg, self.longitude_deg, 0.0
        )
        return np.column_stack([east_m, north_m])

    def __str__(self) -> str:
        return f"latitude {self.latitude_deg:.6f}, longitude {self.longitude_deg:.6f}"
