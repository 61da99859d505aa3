"""The notation for noise: terms joined by ``+``, each ``kind:value:option=value``."""

import re
from typing import Any

from hushcube.errors import OptionError
from hushcube.noise import instrument, models
from hushcube.noise.models import Level, NoiseModel, Term
from hushcube.options import REQUIRED, options_in, read_options, split_settings

KINDS: dict[str, Any] = {
    "gaussian": models.Gaussian,
    "bandwise": models.Bandwise,
    "poisson": models.Poisson,
    "stripes": models.Stripes,
    "deadlines": models.DeadLines,
    "impulses": models.Impulses,
    "clip": models.Clip,
    "pattern": instrument.Pattern,
    "uneven": instrument.Uneven,
    "blinking": instrument.Blinking,
    "rays": instrument.Rays,
    "round": instrument.Round,
    "track": instrument.Track,
}

PRESETS = {
    # The test sets of Wei, Fu and Huang (2020). Their impulses came from imnoise, which clips.
    "blind": "gaussian:10/255..70/255",
    "case1": "bandwise:10/255,30/255,50/255,70/255",
    "case2": "case1+stripes",
    "case3": "case1+deadlines",
    "case4": "case1+impulses:clip=true",
    "case5": "case1+stripes+deadlines+impulses:clip=true",
    "mixed": "case1+stripes+deadlines+impulses",
    # What push-broom instruments do.
    "slit": "pattern:0:gain=0.02:flat=1:dust=0.03",
    "flicker": "pattern:0:gain=0.02:flat=1:along=rows",
    "taps": "pattern:0.015:shared=0:taps=4",
    "camera": "slit+pattern:0.015:gain=0.02+poisson:400+gaussian:0.016+uneven+blinking+round:0.001",
}

MOST_TERMS = 32

# The least and the most that each number may be, and what to say when it is not.
_SCALE = (0.0, 2.0, "levels are on a scale of 0 to 1, so write 50 in 255 as 50/255")
_SHARE = (0.0, 1.0, "it is a share, such as 0.3 or 1/3")
_WIDTH = (0.0, 16.0, "it is the standard deviation of a blur, in pixels or bands")
_LIMITS = {
    "sigma": _SCALE,
    "offset": _SCALE,
    "high": _SCALE,
    "low": (-2.0, *_SCALE[1:]),
    "photons": (1.0, 1e9, "it is the number of photons that a value of 1 stands for"),
    "spatial": _WIDTH,
    "spectral": _WIDTH,
    "gain": _SHARE,
    "lines": _SHARE,
    "bands": _SHARE,
    "density": _SHARE,
    **dict.fromkeys(("shared", "flat", "drift", "dust", "elements", "duty", "pixels"), _SHARE),
    "taps": (0, 4096, "it is the number of read-out channels, or 0 for one to each detector"),
    "ratio": (1.0, 100.0, "it is the highest noise level over the lowest"),
    "height": (0.0, 100.0, "it is on the scale where 1 is the peak"),
    "width": (1, 100, "it is the most bands that a ray covers"),
    "step": (1e-9, 1.0, "it is on a scale of 0 to 1, so write 8 bits as 1/255"),
    "angle": (-180.0, 180.0, "it is in degrees, anticlockwise from the columns"),
}
_EXAMPLES = {"photons": 500, "angle": 13}


def parse_noise(text: str) -> NoiseModel:
    """Read a description of noise, such as ``poisson:500+gaussian:5/255+stripes``.

    Raises:
        OptionError: if it is not one, saying what to write instead.
    """
    notation = re.sub(r"\s*([+:=,/]|\.\.)\s*", r"\1", text.strip().lower())
    try:
        return NoiseModel(notation, _terms(notation))
    except OptionError as error:
        raise OptionError(f"noise {text[:80]!r}: {error}") from None


def parse_gapless_noise(text: str) -> NoiseModel:
    """The same for scoring and training, which need a noisy value for every clean one."""
    model = parse_noise(text)
    if any(isinstance(term, instrument.Track) and term.footprint for term in model.terms):
        raise OptionError("footprint leaves pixels without data: only simulate takes it")
    return model


def _terms(notation: str) -> tuple[Term, ...]:
    # The sign of an exponent, as in 1e+3, joins nothing.
    parts = re.split(r"(?<![\d.]e)\+", notation)
    if len(parts) > MOST_TERMS:
        raise OptionError(f"it may have at most {MOST_TERMS} terms")
    terms: list[Term] = []
    for part in parts:
        terms += _terms(PRESETS[part]) if part in PRESETS else [_term(*part.split(":"))]
    return tuple(terms)


def _term(name: str, *settings: str) -> Term:
    if name in PRESETS:
        raise OptionError(f"{name} takes no value; it stands for {PRESETS[name]}")
    kind = KINDS.get(name) or KINDS.get(name + "s")
    if kind is None:
        raise OptionError(
            f"unknown kind {name[:40]!r}: write for example gaussian:0.1, or join any of "
            f"{', '.join([*KINDS, *PRESETS])} with +"
        )
    known = options_in(kind)
    first = next(iter(known.values()))
    texts = split_settings(settings, unnamed=first.name)
    if first.name not in texts and first.default is REQUIRED:
        example = _EXAMPLES.get(first.name, 0.1)
        raise OptionError(f"{name} needs its {first.name}, as in {name}:{example}")
    given = read_options(name, known, texts)
    for key in filter(_LIMITS.__contains__, given):
        least, most, advice = _LIMITS[key]
        numbers = given[key].values if isinstance(given[key], Level) else [given[key]]
        if not all(least <= number <= most for number in numbers):
            raise OptionError(f"{key} must lie between {least:g} and {most:g}; {advice}")
    term: Term = kind(**given)
    return term
