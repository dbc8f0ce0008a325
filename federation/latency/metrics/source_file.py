"""The YAML file that says where a slice manager's measurements are."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.periods import as_seconds, duration_text
from fedslice.common.settings import read_yaml
from fedslice.federation.latency.model.schema import TIME_COLUMN

MAX_COLUMNS = 100

_SECRET_HEADER = re.compile(r"auth|cookie|key|token|secret|password", re.I)
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)")

_Seconds = Annotated[float, BeforeValidator(lambda value: as_seconds("the value", value))]
_Text = Annotated[str, Field(min_length=1)]


class _Keys(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )


class Credentials(_Keys):
    """Where a secret is to be found. The file never holds one."""

    token_env: _Text | None = None
    token_file: Path | None = None
    username: _Text | None = None
    password_env: _Text | None = None
    password_file: Path | None = None

    @model_validator(mode="after")
    def _one_secret(self) -> Self:
        passwords = [self.password_env, self.password_file]
        if sum(map(bool, [self.token_env, self.token_file, *passwords])) != 1:
            raise ValueError("give one of token_env, token_file, password_env and password_file")
        if bool(self.username) != any(passwords):
            raise ValueError("a username and a password go together")
        return self


class SourceFile(_Keys):
    """The keys of a source file. docs/monitoring.md says what each means."""

    prometheus: str | None = None
    columns: dict[_Text, _Text] = Field(default={}, max_length=MAX_COLUMNS)
    grafana: dict[_Text, Path] = Field(default={}, max_length=MAX_COLUMNS)
    slice_label: _Text | None = None
    step: _Seconds = 60.0
    since: str | None = None
    until: str | None = None
    timeout: _Seconds = 30.0
    variables: dict[str, str] = {}
    auth: Credentials | None = None
    ca_file: Path | None = None
    headers: dict[str, str] = {}
    sla: str | dict[str, str] | None = None

    @field_validator("prometheus")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url or "?" in url:
            raise ValueError("the address may hold no password or token; name one under auth")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("give an address such as http://localhost:9090")
        return url.rstrip("/")

    @field_validator("headers")
    @classmethod
    def _no_secrets(cls, headers: dict[str, str]) -> dict[str, str]:
        if any(map(_SECRET_HEADER.search, headers)):
            raise ValueError("a header may hold no password or token; name one under auth")
        return headers

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.prometheus) != bool(self.columns) or bool(self.columns) == bool(self.grafana):
            raise ValueError("a source has either the keys prometheus and columns, or grafana")
        for name in (TIME_COLUMN, self.slice_label):
            if name in (*self.columns, *self.grafana) or self.slice_label == TIME_COLUMN:
                raise ValueError(f"the table would have two columns named '{name}'")
        return self

    def query(self, column: str) -> str:
        """Return a column's PromQL, with `$step` and the file's own variables filled in."""
        values = {"step": duration_text(self.step)} | self.variables

        def filled(found: re.Match[str]) -> str:
            if (name := found[1] or found[2]) not in values:
                raise UserError(f"its query uses ${name}, which is not among the variables")
            return values[name]

        return _VARIABLE.sub(filled, self.columns[column]).strip()


def is_source_file(path: object) -> bool:
    return isinstance(path, str | Path) and Path(path).suffix.lower() in (".yaml", ".yml")


def read_source_file(path: Path) -> SourceFile:
    try:
        return SourceFile.model_validate(read_yaml(path))
    except ValidationError as error:
        raise UserError(f"{path}: {describe_invalid(error)}") from None
