import sys
from textwrap import dedent
from types import ModuleType

import pytest

from feature_extraction.errors import InputError
from feature_extraction.registry import Registry, load_plugins

WORKING_PLUGIN = """\
    from toy_host import TOYS

    TOYS.add("kite", "a kite", __name__)
"""


@pytest.fixture
def toys():
    registry = Registry("toy")
    registry.add("ball", "a ball", "toy_host")
    registry.add("hoop", "a hoop", "toy_host")
    return registry


@pytest.fixture
def install_plugins(toys, tmp_path, monkeypatch):
    """Installs {module name: source} as one package's plugins. They reach the registry as `toy_host.TOYS`."""
    host = ModuleType("toy_host")
    host.TOYS = toys
    monkeypatch.setitem(sys.modules, "toy_host", host)

    def install(**sources):
        dist_info = tmp_path / "toy_plugins-1.0.dist-info"
        dist_info.mkdir()
        (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-plugins\nVersion: 1.0\n")
        entry_points = [f"{name} = {name}" for name in sources]
        (dist_info / "entry_points.txt").write_text("\n".join(["[nlvl.plugins]", *entry_points]))
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(dedent(source))
        monkeypatch.syspath_prepend(tmp_path)
        load_plugins.cache_clear()

    yield install
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
    load_plugins.cache_clear()


def toy_warnings(caplog):
    return [message for message in caplog.messages if message.startswith("The plugin toy_")]


def test_an_unknown_name_lists_the_others_with_the_plugins(toys, install_plugins):
    install_plugins(toy_working=WORKING_PLUGIN)
    with pytest.raises(InputError, match=r"no toy is named 'bal'; there are ball, hoop, kite\. If it comes from"):
        toys.get("bal")
    assert toys.find("bal") is None


def test_plugins_are_imported_only_for_a_name_that_is_not_registered(toys, install_plugins):
    install_plugins(toy_working=WORKING_PLUGIN)
    assert toys.get("ball") == "a ball"
    assert "toy_working" not in sys.modules
    assert toys.get("kite") == "a kite"


@pytest.mark.parametrize(
    ("source", "line", "error"),
    [
        pytest.param("def fail():\n    return 1 / 0\n\nfail()\n", 2, "ZeroDivisionError: ", id="raises"),
        pytest.param("\n\nimport toy_absent\n", 3, "ModuleNotFoundError: No module named 'toy_absent'", id="import"),
        pytest.param(
            "from toy_host import TOYS\nTOYS.add('ball', 'another ball', __name__)\n",
            2,
            "InputError: the toy name 'ball' is taken by toy_host",
            id="taken_name",
        ),
    ],
)
def test_a_broken_plugin_is_reported_once_with_its_line_and_does_not_stop_the_rest(
    toys, install_plugins, tmp_path, caplog, source, line, error
):
    # Plugins are imported in the order of their names, so the broken one comes first.
    install_plugins(toy_broken=source, toy_working=WORKING_PLUGIN)
    assert list(toys.all().items()) == [("ball", "a ball"), ("hoop", "a hoop"), ("kite", "a kite")]
    toys.all()
    (warning,) = toy_warnings(caplog)
    assert warning.startswith(f"The plugin toy_broken cannot be imported: {tmp_path / 'toy_broken.py'}:{line}: {error}")


def test_a_plugin_with_a_syntax_error_is_reported_with_its_line(toys, install_plugins, caplog):
    install_plugins(toy_broken="\ndef fail(:\n", toy_working=WORKING_PLUGIN)
    assert toys.get("kite") == "a kite"
    (warning,) = toy_warnings(caplog)
    assert "SyntaxError" in warning
    assert "toy_broken.py, line 2" in warning


def test_only_the_module_that_took_a_name_may_register_it_again(toys):
    toys.add("ball", "a new ball", "toy_host")
    with pytest.raises(InputError, match="the toy name 'ball' is taken by toy_host; choose another in elsewhere"):
        toys.add("ball", "another ball", "elsewhere")
    assert toys.get("ball") == "a new ball"


@pytest.mark.parametrize("name", ["", "two words", "yo-yo", "toys/ball", "bäll"])
def test_a_name_must_be_a_plain_word(toys, name):
    with pytest.raises(InputError, match="must be made of letters, digits and underscores"):
        toys.add(name, "a toy", "toy_host")
    assert toys.find(name) is None
