"""The precedence rule between the file of `config=` and the command line.

Each of the two is a layer, which may choose an option for a group and may set keys. The strongest layer that chooses an
option decides it, and that option starts from its own values: the weaker layer's section for the group is set aside.
`Request` applies the same rule to a checkpoint's settings, which lie below both.
"""

from typing import NamedTuple

from sparse_nonlocal.config.presets import CUSTOM, option_of
from sparse_nonlocal.config.request import Setting, settings_in
from sparse_nonlocal.config.section import Values, names_a_class
from sparse_nonlocal.config.unused import PLACEMENT_KEYS
from sparse_nonlocal.errors import UserError

Groups = dict[str, list[str]]  # the options that each group offers

# These name parts of the user's network, so they hold for any option of their group.
_NETWORK_KEYS = ("attention.after", "optim.frozen")
# These say how data is given to the network. The other keys of `data` describe the user's files.
_SAMPLING_KEYS = (
    *("name", "voxel_size", "voxel_unit", "features", "field_scale", "standardize", "normalize", "points"),
    *("augment", "mix", "max_voxels", "tile_overlap"),
)


class Layer(NamedTuple):
    """What one source of settings says."""

    options: dict[str, str]  # the option that it chooses, by group
    settings: list[Setting]


def file_layer(values: Values, groups: Groups) -> Layer:
    """Read a file, in which a group is an option's name, a section that changes an option, or a list."""
    sections = {group: values.get(group) for group in groups}
    names = {group: section for group, section in sections.items() if not section or isinstance(section, str)}
    options = {group: names.get(group) or _implied(section, groups[group]) for group, section in sections.items()}
    settings = settings_in({key: value for key, value in values.items() if key not in names})
    return Layer({group: str(option) for group, option in options.items() if option}, settings)


def command_line_layer(settings: list[Setting], groups: Groups) -> Layer:
    """Read a command line, which chooses an option by its name, by a class, or by a whole section."""
    named, implied, others = dict[str, str](), dict[str, str](), list[Setting]()
    for setting in settings:
        group, _, name = setting.key.partition(".")
        if setting.key in groups and isinstance(setting.value, str):
            named[group] = setting.value
            continue
        others += setting.split()
        if name == "name" and setting.value in groups.get(group, ()):
            raise UserError(f"{group}.name is only a label. To choose {setting.value}, write {group}={setting.value}.")
        if group in groups and name in ("", "_target_") and setting.value:
            option = _implied({name: setting.value} if name else setting.value, groups[group])
            implied |= {group: option} if option and option in groups[group] else {}
    return Layer(implied | named, others)


def set_aside(file: Values, chosen: dict[str, str], groups: Groups) -> tuple[Values, dict[str, list[str]]]:
    """Take the groups that the command line has `chosen` out of a file.

    Returns:
        The rest of the file, and the dotted keys that were taken out, by `group=option`.
    """
    rest, dropped = dict(file), {}
    for group, option in chosen.items():
        section = rest.pop(group, None)
        if isinstance(section, dict):
            rest[group] = _describing_user_code(section, group, option, groups[group])
            dropped[f"{group}={option}"] = [f"{group}.{key}" for key in section if key not in (*rest[group], "name")]
        elif isinstance(section, list):
            dropped[f"{group}={option}"] = [group]
    return rest, {choice: keys for choice, keys in dropped.items() if keys}


def fallback_options(settings: list[Setting]) -> dict[str, str]:
    """Return the options that some keys need in place of the default. Unlike a choice, they yield to a checkpoint's."""
    values, options = {setting.key: setting.value for setting in settings}, {}
    if "data._target_" in values:
        options["data"] = "scenes" if values.get("data.kind") == "scenes" else "folder"
    if "attention.after" in values:
        options["attention"] = "nonlocal"
    return options


def given_keys(layers: list[Layer]) -> set[str]:
    """Return the dotted keys that the layers set, and every key above those. The weakest layer comes first."""
    given: set[str] = set()
    for options, settings in layers:
        values = {setting.key: setting.value for setting in settings if setting.action != "delete"}
        given |= {key.rsplit(".", depth)[0] for key in [*values, *options] for depth in range(key.count(".") + 1)}
        if options.get("attention") == "none" and not values.get("attention.block"):
            given -= PLACEMENT_KEYS  # a baseline switches the blocks off on purpose
    return given


def _implied(section: object, options: list[str]) -> str | None:
    """A custom block extends `none`, since the options of another class would not fit it."""
    option = option_of(section, options)
    has_custom_block = isinstance(section, dict) and names_a_class(section.get("block"))
    return "none" if has_custom_block and option not in options else option


def _describing_user_code(section: Values, group: str, chosen: str, options: list[str]) -> Values:
    """Return the part of a file's section that describes the user's code and files, and so outlasts a choice."""
    if chosen == CUSTOM and names_a_class(section):
        return section
    if group != "data":
        return {key: value for key, value in section.items() if f"{group}.{key}" in _NETWORK_KEYS}
    if "name" not in section:  # it was written for files, and the default option reads none
        return section
    is_same_data = option_of(section, options) == chosen
    return {key: value for key, value in section.items() if is_same_data and key not in _SAMPLING_KEYS}
