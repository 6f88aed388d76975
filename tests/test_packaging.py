import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_folder_is_listed_for_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("bayesvs/**/*.py")
    }
    assert set(setup["options"]["packages"].split()) == folders | {"bayesvs._data"}
