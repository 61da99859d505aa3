"""What is wrong with a scene besides white noise, and how to mend it."""

from dataclasses import dataclass

from hushcube.cube import Flags, Floats
from hushcube.noise.impulses import Round, Workspace, replace_samples
from hushcube.noise.lines import WIDEST_RUN, DeadLines, Stripes, remove_stripes
from hushcube.noise.predictor import Predictor
from hushcube.noise.spikes import DeadPixels, Fence, Spikes
from hushcube.noise.streaks import Streaks
from hushcube.noise.whitening import NoiseFloor, ShotNoise, SpatialNoise, SpectralNoise
from hushcube.scene.tiles import Tile


@dataclass(frozen=True, eq=False)
class Faults:
    """Picklable, and in the order of mending. The default mends nothing."""

    fence: Fence | None = None
    shared: tuple[Stripes, ...] = ()
    stripes: tuple[Stripes, ...] = ()
    dead: tuple[DeadLines, ...] = ()
    pixels: DeadPixels | None = None
    streaks: Streaks | None = None
    rounds: tuple[Round, ...] = ()
    spikes: tuple[Spikes, ...] = ()
    # Corrections to ``stripes``, measured once the impulses were gone.
    touch_ups: tuple[Stripes, ...] = ()
    shot: ShotNoise | None = None
    floor: NoiseFloor | None = None
    spatial: SpatialNoise | None = None
    spectral: SpectralNoise | None = None
    # A small scene as the search left it, short of whitening. This only saves doing it again.
    rehearsal: Tile | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"rehearsal": None}

    @property
    def halo(self) -> int:
        """Pixels of context that ``mend`` and ``restore`` need."""
        halo = len(self.rounds) * Predictor.halo + WIDEST_RUN * bool(self.dead)
        parts = (self.fence, self.pixels, self.streaks, *self.spikes, self.spatial)
        return halo + sum(part.halo for part in parts if part)

    def mend(self, tile: Tile) -> Floats:
        """The tile with its faults gone and its noise white; the tile itself stays untouched."""
        rehearsed = self.rehearsal and self.rehearsal.window == tile.window and self.rehearsal
        values = rehearsed.values if rehearsed else self._repaired(tile)
        if self.shot:
            values = self.shot.forward(values)
        if self.floor:
            values = self.floor.add(values, tile.window)
        if self.spatial:
            values = self.spatial.forward(values)
        return self.spectral.forward(values) if self.spectral else values

    def _repaired(self, tile: Tile) -> Floats:
        values, dead = self._levelled(tile)
        if self.rounds:
            values = replace_samples(values, self._as_read(values, tile), dead, self.rounds)
        for spikes in self.spikes:
            values = spikes.remove(values)
        return remove_stripes(values, tile.window, self.touch_ups)

    def _levelled(self, tile: Tile) -> tuple[Floats, Flags | None]:
        """The tile without stripes and with its dead lines bridged, and where those are."""
        values, flags = self.fence.remove(tile.values) if self.fence else tile.values, None
        values = remove_stripes(values, tile.window, (*self.shared, *self.stripes))
        for lines in self.dead:
            values = values.copy() if values is tile.values else values
            dead = lines.bridge(values, tile.window)
            flags = dead if flags is None else flags | dead
        if self.pixels:
            values = self.pixels.bridge(values, tile.values)
        return self.streaks.remove(values, tile.window) if self.streaks else values, flags

    def workspace(self, tile: Tile) -> Workspace:
        values, dead = self._levelled(tile)
        return Workspace(values, self._as_read(values, tile), dead)

    def _as_read(self, levelled: Floats, tile: Tile) -> Floats:
        """Removing stripes smears the values by which impulses are known."""
        return tile.values if self.shared or self.stripes or self.streaks else levelled

    def restore(self, filtered: Floats) -> Floats:
        """Take a filtered tile back to the scene's working units."""
        for change in (self.spectral, self.spatial, self.shot):
            filtered = change.inverse(filtered) if change else filtered
        return filtered

    def restore_sigma(self, sigma: Floats) -> Floats:
        """The typical noise per band in the scene's working units, from that of mended tiles."""
        if self.rounds and (law := self.rounds[-1].law):
            sigma = sigma.copy()
            sigma[law.bands] *= law.efficiency[:, 0] ** 0.5
        return sigma
