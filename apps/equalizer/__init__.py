"""A channel equalizer: a delay line in front of a classifier. See docs/equalizer.md."""

from .adaptive.fixed import AdaptiveEqualizer
from .channel import Channel
from .equalizer import Equalizer
from .tracker import Tracker

__all__ = ["AdaptiveEqualizer", "Channel", "Equalizer", "Tracker"]
