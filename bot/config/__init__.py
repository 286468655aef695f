"""`.mrbot.yml` and the presets."""

from bot.config.resolve import Config
from bot.config.schema import Suite
from bot.config.settings import Settings
from bot.config.suites import CONFIG_PATH, Match

__all__ = ["CONFIG_PATH", "Config", "Match", "Settings", "Suite"]
