import copy
from dataclasses import replace

import pytest

from queuety import ConfigurationError, Queuety, Settings


@pytest.fixture
def site(tmp_path):
    (tmp_path / "wp-config.php").write_text(
        "<?php define('DB_NAME', 'n'); define('DB_USER', 'u'); define('DB_PASSWORD', 'p');"
        " define('DB_HOST', '127.0.0.1'); define('QUEUETY_TABLE_PREFIX', 'bg'); $table_prefix = 'wp_';"
    )
    return tmp_path


def test_a_setting_named_in_code_wins_even_at_its_default(site, monkeypatch):
    monkeypatch.setenv("QUEUETY_RETENTION_DAYS", "30")
    monkeypatch.setenv("QUEUETY_DEBUG", "on")
    given = copy.deepcopy(Settings(default_queue="default", retention_days=7))
    settings = Queuety.from_wp_config(site, settings=given).configuration.settings
    assert (settings.default_queue, settings.retention_days) == ("default", 7)
    assert (settings.table_prefix, settings.debug) == ("bg_", True)


def test_replacing_one_setting_leaves_the_others_to_the_site(site):
    settings = Queuety.from_wp_config(site, settings=replace(Settings(), debug=True)).configuration.settings
    assert (settings.table_prefix, settings.debug) == ("bg_", True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("retention_days", "7"),
        ("stale_timeout", float("nan")),
        ("php_queues", "default"),
        ("resource_queue_cost_budgets", 5),
        ("resource_group_cost_budgets", {"models": "10"}),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(name, value):
    with pytest.raises(ConfigurationError, match=name):
        _ = Queuety(settings=Settings(**{name: value})).configuration


def test_settings_are_no_dict():
    with pytest.raises(ConfigurationError, match="Settings"):
        Queuety(settings={"debug": True})
