import tomllib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from engine.figures.theme import KIND_COLOURS, LOWERS, PALETTE, RAISES, label

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "typical": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
THEMES = tomllib.loads((Path(__file__).parents[3] / "dashboard/.streamlit/config.toml").read_text())["theme"]


def linear(colour):
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def cielab(colour, vision):
    x, y, z = np.cbrt(XYZ @ np.clip(VISION[vision] @ linear(colour), 0, 1) / XYZ.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def closest(colours, vision):
    return min(np.linalg.norm(cielab(a, vision) - cielab(b, vision)) for a, b in combinations(colours, 2))


@pytest.mark.parametrize("vision", VISION)
def test_colours_stay_apart_for_colour_blind_readers(vision):
    assert closest([RAISES, LOWERS], vision) > 50
    assert closest(PALETTE[:4], vision) > 15
    assert closest(KIND_COLOURS.values(), vision) > 12
    assert closest(PALETTE, vision) > 12


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_colour_has_a_contrast_of_three_on_both_themes(theme):
    for colour in PALETTE:
        darker, lighter = sorted(XYZ[1] @ linear(shade) + 0.05 for shade in (colour, THEMES[theme]["backgroundColor"]))
        assert lighter / darker >= 3, colour


def test_a_label_keeps_tags_as_text_even_when_wrapped():
    assert label("<b>salt</b> & water", 12) == "&lt;b&gt;salt&lt;/b&gt;<br>&amp; water"
