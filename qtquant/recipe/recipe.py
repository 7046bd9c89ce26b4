"""A recipe: every setting of a conversion, in one immutable value."""

from __future__ import annotations

import copy
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import tomli_w
from pydantic import ValidationError, field_validator, model_validator

from qtquant.bundled import RESOURCES
from qtquant.errors import RecipeError
from qtquant.files import write_atomically
from qtquant.findings import Remedy, Subject
from qtquant.recipe.boards import is_board_file
from qtquant.recipe.compress import CompressSettings
from qtquant.recipe.data import DataSettings
from qtquant.recipe.device import DeviceSettings
from qtquant.recipe.finetune import FinetuneSettings
from qtquant.recipe.fuse import FuseSettings
from qtquant.recipe.hardware import Core
from qtquant.recipe.layers import LayerRule, PerLayer, with_own_rule
from qtquant.recipe.memory import MemorySettings
from qtquant.recipe.messages import explain
from qtquant.recipe.quantize import IoType, QuantizeSettings
from qtquant.recipe.section import Conflict, FromList, Section, setting, with_home
from qtquant.recipe.targets import Target, targets
from qtquant.recipe.task import TaskSettings

T = TypeVar("T")
FORMAT_VERSION = 1
_DEFAULT_TARGET = "litert"
PRESETS = ("int8", "int8-fast", "int4", "int16x8", "dynamic", "dynamic-int4", "weight-only", "float16", "float", "tvm")
# The parts that describe the model, its samples and its device. A preset leaves them as they are.
SITUATION = ("target", "device", "data", "task")
# What Tune may change, besides adding layer rules.
TUNED_KEYS = (
    *("quantize.activation_bits", "quantize.solver_samples", "quantize.mend", "compress.strip_names"),
    *("memory.plan", "memory.tiles", "memory.tiled_through", "task.tolerance"),
)


class Recipe(Section):
    """`Recipe()` is the `int8` preset. Every way to make one raises `RecipeError` for a bad key or value."""

    target: str = setting(_DEFAULT_TARGET, "Target", "The runtime or accelerator that must run the result.")
    device: DeviceSettings = setting(DeviceSettings(), "Device", "The flash and RAM that the result must fit.")
    data: DataSettings = setting(DataSettings(), "Data", "How samples become the model's inputs.")
    task: TaskSettings = setting(TaskSettings(), "Task", "The job that the result is judged at.")
    fuse: FuseSettings = setting(FuseSettings(), "Fuse", "Rewrites that keep the outputs and remove operators.")
    quantize: QuantizeSettings = setting(QuantizeSettings(), "Quantize", "Widths, ranges and rounding.")
    compress: CompressSettings = setting(CompressSettings(), "Compress", "Pruning, clustering and packing.")
    finetune: FinetuneSettings = setting(FinetuneSettings(), "Fine-tune", "Training after quantization.")
    memory: MemorySettings = setting(MemorySettings(), "Memory", "Less RAM on Micro, with the same outputs.")
    layers: Annotated[tuple[LayerRule, ...], FromList] = setting(
        (), "Layer rules", "Exceptions for some layers. Later rules win."
    )
    before_tuning: dict[str, bool | int | float | str] = setting(
        {}, "Before tuning", "The keys that Tune changed, with the values that the next Tune starts from."
    )

    def __init__(self, /, **tables: Any) -> None:
        version = tables.pop("version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise RecipeError(f"version: this qtquant reads recipes of version {FORMAT_VERSION}, not {version!r}")
        try:
            super().__init__(**_with_target_of_device(tables))
        except ValidationError as error:
            raise explain(error, type(self)) from None

    @classmethod
    @cache
    def preset(cls, name: str) -> Self:
        if name not in PRESETS:
            raise RecipeError(f"preset '{name}' does not exist; choose from {', '.join(PRESETS)}")
        return cls.load(RESOURCES / "presets" / f"{name}.toml")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            tables = _parse_tables(Path(path).read_text("utf-8-sig"))
            # Before the recipe is made, since the board chooses its target.
            _locate_files(tables, Path(path).parent)
            return cls(**tables)
        except OSError as error:
            raise RecipeError(f"{path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise RecipeError(f"{path}: a recipe must be UTF-8 text; save it with that encoding") from error
        except RecipeError as error:
            raise RecipeError(f"{path}: {error}", subject=error.finding.subject) from error

    @classmethod
    def from_toml(cls, text: str) -> Self:
        return cls(**_parse_tables(text))

    def to_dict(self) -> dict[str, Any]:
        """Every key that has a value, so that the recipe outlives a change of defaults."""
        tables = self.model_dump(mode="json", exclude_none=True)
        if not self.before_tuning:
            del tables["before_tuning"]
        return {"version": FORMAT_VERSION} | tables

    def to_toml(self) -> str:
        tables = self.to_dict()
        rules = [f"\n[[layers]]\n{tomli_w.dumps(rule)}" for rule in tables.pop("layers")]
        return tomli_w.dumps(tables) + "".join(rules)

    def differences(self, other: Recipe) -> dict[str, Any]:
        """This recipe's values, as TOML holds them, for the dotted keys in which the other differs."""
        return _differences(self._flat(), other._flat())

    def _flat(self) -> dict[str, Any]:
        tables = self.model_dump(mode="json") | {"layers": self.to_dict()["layers"]}
        flat: dict[str, Any] = {}
        for name, table in tables.items():
            if isinstance(getattr(self, name), Section):
                flat |= {f"{name}.{key}": value for key, value in table.items()}
            else:
                flat[name] = table
        return flat

    def nearest_preset(self) -> tuple[str, dict[str, Any]]:
        """The preset that it differs least from, and how."""
        ours = self._flat()
        return min(((name, _differences(ours, _flat_preset(name))) for name in PRESETS), key=lambda pair: len(pair[1]))

    def save(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), self.to_toml().encode())

    def get(self, key: str) -> Any:
        """The value of a dotted key, such as "quantize.weight_bits"."""
        value: Any = self
        for part in key.split("."):
            if not isinstance(value, Section) or part not in type(value).model_fields:
                raise RecipeError(f"{key}: unknown key")
            value = getattr(value, part)
        return value

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A recipe that differs in these dotted keys."""
        tables = self.to_dict()
        for key, value in values.items():
            # The third part is an input's name, which may have dots of its own.
            *parents, last = key.split(".", 2)
            table = tables
            for part in parents:
                table = table.setdefault(part, {})
                if not isinstance(table, dict):
                    raise RecipeError(f"{key}: unknown key; '{part}' is not a table")
            table[last] = copy.deepcopy(value)
        if "before_tuning" not in values:
            # A key that is set anew is the user's choice, which no later Tune undoes.
            tables["before_tuning"] = {key: value for key, value in self.before_tuning.items() if key not in values}
        device = _device_in(tables)
        has_new_hardware = (device.board or device.npu) and device.targets not in ((), self.device.targets)
        if "target" not in values and has_new_hardware:
            del tables["target"]
        recipe = type(self)(**tables)
        if "target" in values and recipe.target != values["target"].lower():
            raise RecipeError(f"target: {recipe._only_targets()}", subject=Subject.setting("target"))
        return recipe

    def remedy_values(self, remedy: Remedy) -> dict[str, Any]:
        """The dotted keys that a remedy changes in this recipe, with their new values."""
        values = dict(remedy.values)
        if remedy.rules:
            values["layers"] = [*self.to_dict()["layers"], *map(dict, remedy.rules)]
        return values

    def with_remedy(self, remedy: Remedy) -> Self:
        return self.with_values(self.remedy_values(remedy))

    def with_layer_effects(self, name: str, effects: Mapping[str, Any]) -> Self:
        """With one rule of that layer's own, after all others. None unsets an effect."""
        return self.with_values({"layers": with_own_rule(self.to_dict()["layers"], name, effects)})

    def untuned(self) -> Self:
        """The recipe without what Tune did to it."""
        own_rules = [rule for rule in self.to_dict()["layers"] if not rule.get("tuned")]
        recipe = self.with_values({"layers": own_rules, "before_tuning": {}})
        for key, value in self.before_tuning.items():
            # A later choice of mode or target may have ruled the earlier value out, and that choice is the user's.
            with suppress(RecipeError):
                recipe = recipe.with_values({key: value})
        return recipe

    def per_layer(self, value_in: Callable[[LayerRule], T | None]) -> PerLayer[T]:
        """What the rules say of one key, such as `lambda rule: rule.precision`."""
        values = [(rule.selector, value_in(rule)) for rule in self.layers]
        return PerLayer(tuple((selector, value) for selector, value in values if value is not None))

    @property
    def preset_title(self) -> str:
        """The nearest preset, and whether more than its `SITUATION` differs from it."""
        name, differences = self.nearest_preset()
        edited = any(key.partition(".")[0] not in SITUATION for key in differences)
        return f"{name} (edited)" if edited else name

    @property
    def title(self) -> str:
        """The preset's title, with the board, or else the target unless that is the default."""
        if self.device.board:
            return f"{self.preset_title} for {self.device.name}"
        if self.target == _DEFAULT_TARGET:
            return self.preset_title
        return f"{self.preset_title} for {self.target}"

    @property
    def unrolls(self) -> bool:
        """Whether it asks for plain operators in place of the fused LSTM, or for what only those can do."""
        quantize = self.quantize
        return bool(
            quantize.unroll
            or quantize.activation_bits == 16
            or quantize.do_simulation
            or quantize.skip_dense_layer
            or self.prunes_or_clusters
            or self.finetune.epochs
            or self.profile.accelerator
        )

    @property
    def profile(self) -> Target:
        """The target, with the device's own core and NPU."""
        target, device, board = targets()[self.target], self.device, self.device.found_board()
        if device == DeviceSettings():
            return target
        core = device.core or (board.core if board else None)
        changes: dict[str, Any] = {
            "core": Core.of(core) if core else target.core,
            "has_cmsis_nn": device.cmsis_nn,
            "clock_mhz": device.clock_mhz or (board.clock_mhz if board else None),
        }
        if target.accelerator:
            changes["accelerator"] = device.npu or (board.npu if board else target.accelerator)
            changes["memory_mode"] = device.memory_mode or (board.memory_mode if board else None)
            changes["arena_bytes"] = device.ram or (board.ram_for_model if board else None)
        return target.model_copy(update=changes)

    @property
    def io_type(self) -> IoType:
        """`quantize.io_type`, with "auto" settled where the target has a say."""
        allowed = self.profile.io_types
        return allowed[0] if allowed and self.quantize.io_type == "auto" else self.quantize.io_type

    @property
    def prunes_or_clusters(self) -> bool:
        return bool(
            self.compress.sparsity
            or self.compress.clusters
            or any(rule.sparsity or rule.clusters for rule in self.layers)
        )

    @field_validator("target")
    @classmethod
    def _known_target(cls, name: str) -> str:
        if name.lower() not in targets():
            raise ValueError(f"'{name}' is unknown; choose from {', '.join(targets())}")
        return name.lower()

    @field_validator("before_tuning")
    @classmethod
    def _tunable_keys(cls, values: dict[str, bool | int | float | str]) -> dict[str, bool | int | float | str]:
        if unknown := [key for key in values if key not in TUNED_KEYS]:
            raise ValueError(f"Tune does not change '{unknown[0]}'")
        return values

    def _only_targets(self) -> str:
        device = self.device
        if device.npu:
            key = "device.npu"
        elif device.board:
            key = "device.board"
        else:
            key = "device.ram"
        return f"{key} needs the target {' or '.join(device.targets)}; leave out one of the two"

    @model_validator(mode="after")
    def _runs_on_target(self) -> Self:
        if self.device.targets and self.target not in self.device.targets:
            raise Conflict("target", self._only_targets())
        profile = self.profile
        if profile.memory_mode == "dedicated_sram" and self.target == "ethos-u55":
            raise Conflict("device.memory_mode", "an Ethos-U55 cannot keep its arena in DRAM")
        if reason := profile.refused_modes.get(self.quantize.mode):
            raise Conflict("quantize.mode", f"'{self.quantize.mode}' does not run on {self.target}: {reason}")
        if self.quantize.activation_bits not in profile.activation_bits:
            raise Conflict(
                "quantize.activation_bits", f"{self.target} has no {self.quantize.activation_bits}-bit kernels"
            )
        if profile.io_types and self.io_type not in profile.io_types:
            raise Conflict("quantize.io_type", f"{self.target} takes only {' or '.join(profile.io_types)}")
        if self.compress.lookup_tables and not profile.lookup_tables:
            raise Conflict("compress.lookup_tables", f"only the micro target loads them, and {self.target} does not")
        if self.compress.lookup_tables and not self.quantize.computes_in_integers:
            raise Conflict("compress.lookup_tables", "needs quantize.mode 'integer', without simulation")
        return self

    @model_validator(mode="after")
    def _rules_have_effect(self) -> Self:
        mode = self.quantize.mode
        for index, rule in enumerate(self.layers):
            idle = []
            if rule.precision in ("int8", "int16") and mode != "integer":
                idle.append("precision")
            if rule.range and mode != "integer":
                idle.append("range")
            if not self.quantize.has_integer_weights:
                idle += [key for key in ("weight_bits", "per_channel", "quantizer") if key in rule.effects]
            if idle:
                raise Conflict(f"layers[{index}].{idle[0]}", f"has no effect in mode '{mode}'")
        return self


def _parse_tables(text: str) -> dict[str, Any]:
    if not text.strip():
        raise RecipeError("the recipe is empty")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RecipeError(f"not valid TOML: {error}") from error


def _locate_files(tables: dict[str, Any], folder: Path) -> None:
    """A recipe is used from many folders, so its board's file and its tokenizer may also be found in its own."""
    match tables:
        case {"device": {"board": str(board)}} if is_board_file(board):
            tables["device"]["board"] = _located(board, folder)
    match tables:
        case {"data": {"tokenizer": str(tokenizer)}}:
            tables["data"]["tokenizer"] = _located(tokenizer, folder)


def _located(path: str, folder: Path) -> str:
    """The path as it is, unless it leads nowhere and the folder has the file."""
    if not with_home(path).exists():
        for candidate in (folder / path, folder / Path(path).name):
            if candidate.is_file():
                return str(candidate)
    return path


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in ours.items() if value != theirs[key]}


@cache
def _flat_preset(name: str) -> Mapping[str, Any]:
    return Recipe.preset(name)._flat()


def _device_in(tables: Mapping[str, Any]) -> DeviceSettings:
    """An empty one for a table that is not valid, which the recipe's own check then explains."""
    try:
        return DeviceSettings.model_validate(tables.get("device", {}))
    except ValidationError:
        return DeviceSettings()


def _with_target_of_device(tables: dict[str, Any]) -> dict[str, Any]:
    """A saved recipe names the default target too, so that one yields to a device as a missing one does."""
    suited = _device_in(tables).targets
    if suited and str(tables.get("target", _DEFAULT_TARGET)).lower() == _DEFAULT_TARGET:
        return tables | {"target": suited[0]}
    return tables
