"""Settings, from the environment or a `.env` file, each with the prefix ONCELEDGER_."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import platformdirs
from dotenv.parser import parse_stream
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from ledger.controls.freeze import parse_freeze
from ledger.domain.events.operations import Mode
from ledger.guard.routes import Area
from ledger.store.encryption import SHORTEST_KEY

PREFIX = "ONCELEDGER_"
_MAX_ENV_BYTES = 2**20
_ENV_FILE, _ENV_ENCODING = Path(".env"), "utf-8-sig"
# For a service named onceledger, Kubernetes gives every pod such names, and others whose value begins tcp://.
_KUBERNETES = re.compile(r"SERVICE_|PORT_")
_SHORTEST_LIVE_ADMIN_KEY = 24
_NEVER_IGNORED = ("amount", "currency", "customer", "shipping", "payment_method", "capture_method", "confirm")


class BadSetting(Exception):
    """The message is one line, and names the setting."""


def _url(*schemes: str) -> AfterValidator:
    def check(secret: SecretStr | None) -> SecretStr | None:
        if secret:
            try:
                parts = urlsplit(secret.get_secret_value())
                fine = parts.scheme in schemes and parts.hostname and parts.port != 0
            except ValueError:
                fine = False
            if not fine:
                raise ValueError(f"must be a URL that begins with {' or '.join(f'{s}://' for s in schemes)}")
        return secret

    return AfterValidator(check)


def _database_url(secret: SecretStr | None) -> SecretStr | None:
    if secret:
        url = re.sub(r"^postgresql\+psycopg://", "postgresql://", secret.get_secret_value())
        try:
            if url.startswith(("postgresql://", "postgres://")) and conninfo_to_dict(url) is not None:
                return SecretStr(url)
        except ProgrammingError:
            pass
        raise ValueError("must be a PostgreSQL URL, such as postgresql://user:password@host/database")
    return None


def _stripe_key(secret: SecretStr | None) -> SecretStr | None:
    if secret and not re.fullmatch(r"[sr]k_(test|live)_[\w-]+", secret.get_secret_value(), re.ASCII):
        raise ValueError("must be a secret or restricted key: sk_test_..., sk_live_..., rk_test_... or rk_live_...")
    return secret


def _bearer_token(secret: SecretStr | None) -> SecretStr | None:
    if secret and not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
        raise ValueError("must be ASCII with no spaces, to fit in a header")
    return secret


def _secret_key(secret: SecretStr | None) -> SecretStr | None:
    if secret and len(secret) < SHORTEST_KEY:
        raise ValueError(f"must be at least {SHORTEST_KEY} characters. `openssl rand -hex 32` makes one")
    return secret


def _ignorable(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[a-z0-9_]+(\[[^\[\]]*\])*", name):
            raise ValueError("must be names of parameters with commas between, such as metadata[attempt]")
        if name.partition("[")[0] in _NEVER_IGNORED or name in ("metadata", "line_items"):
            raise ValueError(f"cannot hold {name}, which tells one purchase or buyer from another")
    return names


def _freeze(text: str) -> str:
    parse_freeze(text)
    return text


# Compose files and `.env` templates leave unset values empty.
_Blank = BeforeValidator(lambda value: value or None)
# A secret that was pasted, or read from a file, often ends in a line break.
_Trimmed = BeforeValidator(lambda value: (value.strip() if isinstance(value, str) else value) or None)
_Commas = BeforeValidator(
    lambda value: [*filter(None, map(str.strip, value.split(",")))] if isinstance(value, str) else value
)
Secret = Annotated[SecretStr | None, _Trimmed]


class _Environment(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        """For a service named onceledger-guard, Kubernetes sets ONCELEDGER_GUARD_PORT=tcp://..., which is not ours."""
        found = super().__call__().items()
        return {name: value for name, value in found if not (name.endswith("_port") and value.startswith("tcp://"))}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_file=_ENV_FILE, env_file_encoding=_ENV_ENCODING, extra="ignore", frozen=True
    )

    database_url: Annotated[Secret, AfterValidator(_database_url)] = None
    data_dir: Annotated[Path | None, _Blank] = None
    admin_key: Annotated[Secret, AfterValidator(_bearer_token)] = None
    secret_key: Annotated[Secret, AfterValidator(_secret_key)] = None

    stripe_api_key: Annotated[Secret, AfterValidator(_stripe_key)] = None
    stripe_webhook_secret: Secret = None
    stripe_api_base: Annotated[Secret, _url("http", "https")] = None
    stripe_rate_limit: float = Field(20, ge=0, allow_inf_nan=False)
    stripe_account_rate_limit: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    provider_timeout: float = Field(30, gt=0, le=600)
    adopt: bool = True
    reference_key: Annotated[str | None, _Trimmed] = None
    reconcile_every: float = Field(3600, ge=0, allow_inf_nan=False)
    reconcile_days: int = Field(3, ge=1, le=366)

    guard: Annotated[Literal["off", "watch", "enforce"], BeforeValidator(lambda value: value or "off")] = "off"
    guard_port: int = Field(8001, ge=0, le=65535)
    guard_stripe_key: Annotated[Secret, AfterValidator(_stripe_key)] = None
    guard_ignore: Annotated[tuple[str, ...], NoDecode, _Commas, AfterValidator(_ignorable)] = ()
    guard_allow: Annotated[tuple[Area, ...], NoDecode, _Commas] = ()

    broker_url: Annotated[Secret, _url("redis", "rediss")] = None
    concurrency: int = Field(1024, ge=1, le=10_000)

    smtp_url: Annotated[Secret, _url("smtp", "smtp+starttls", "smtps")] = None
    smtp_timeout: float = Field(30, gt=0, le=600)
    mail_from: Annotated[str | None, _Blank] = None
    apology_template: Annotated[Path | None, _Blank] = None
    webhooks_allow_private: bool = False

    freeze: Annotated[str, AfterValidator(_freeze)] = "Fri 14:00-Mon 08:00"
    timezone: ZoneInfo = ZoneInfo("UTC")
    alarm_pauses: bool = False
    alarm_duplicates: int = Field(5, ge=0)
    alarm_repeats: int = Field(5, ge=0)
    alarm_look_alikes: int = Field(10, ge=0)
    alarm_look_alikes_pauses: bool = False

    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, _Environment(settings_cls), dotenv_settings

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stripe_api_base and not self.stripe_api_key:
            raise ValueError(f"{PREFIX}STRIPE_API_BASE needs {PREFIX}STRIPE_API_KEY")
        if self.guard_stripe_key and self.guard_stripe_key.get_secret_value()[3:7] != self.mode:
            raise ValueError(f"{PREFIX}GUARD_STRIPE_KEY needs a {PREFIX}STRIPE_API_KEY of the same account and mode")
        if self.smtp_url and "@" not in (self.mail_from or ""):
            raise ValueError(f"{PREFIX}SMTP_URL needs an address in {PREFIX}MAIL_FROM")
        if self.mode == "live" and self.admin_key and len(self.admin_key) < _SHORTEST_LIVE_ADMIN_KEY:
            raise ValueError(f"{PREFIX}ADMIN_KEY needs at least {_SHORTEST_LIVE_ADMIN_KEY} characters on a live ledger")
        return self

    @property
    def mode(self) -> Mode:
        if self.stripe_api_key is None:
            return "sandbox"
        return "live" if self.stripe_api_key.get_secret_value()[3:].startswith("live") else "test"

    @property
    def rate_limits(self) -> tuple[float, float]:
        """Calls a second to each endpoint, and to all together. Stripe allows 100 in all live, and 25 in test mode."""
        if self.mode == "sandbox":
            return 0, 0
        usual = (95 if self.mode == "live" else 23) if self.stripe_rate_limit else 0
        return (
            self.stripe_rate_limit,
            usual if self.stripe_account_rate_limit is None else self.stripe_account_rate_limit,
        )

    @property
    def home(self) -> Path:
        """Root's own folders are out of reach of the user that the embedded database runs as."""
        usual = Path("/var/lib/onceledger") if os.geteuid() == 0 else platformdirs.user_data_path("onceledger")
        return (self.data_dir or usual).expanduser().absolute()

    @property
    def secret_key_file(self) -> Path:
        return self.home / "secret.key"


def _refuse_unknown(name: str, value: str | None, place: str) -> None:
    """A misspelt key would otherwise leave the sandbox to take real orders."""
    known = [field.upper() for field in Settings.model_fields]
    if not name.upper().startswith(PREFIX) or (short := name.upper().removeprefix(PREFIX)) in known:
        return
    if not (_KUBERNETES.search(short) or (value or "").startswith("tcp://")):
        (nearest,) = get_close_matches(short, known, n=1, cutoff=0)
        raise BadSetting(f"{name}, in {place}, is not a setting. Did you mean {PREFIX}{nearest}?")


def _check_env_file() -> None:
    if _ENV_FILE.stat().st_size > _MAX_ENV_BYTES:
        raise BadSetting(f"{_ENV_FILE.absolute()} is over {_MAX_ENV_BYTES >> 20} MiB, so it is no file of settings.")
    try:
        with _ENV_FILE.open(encoding=_ENV_ENCODING) as file:
            lines = list(parse_stream(file))
    except UnicodeDecodeError:
        raise BadSetting(f"{_ENV_FILE.absolute()} is not UTF-8 text. Save it as that.") from None
    for line in lines:
        if line.key and line.value is not None:
            _refuse_unknown(line.key, line.value, str(_ENV_FILE))
        elif line.error or line.key:
            name = re.search(rf"{PREFIX}[A-Z_]*", line.key or line.original.string.strip())
            if name and line.key != name[0]:  # Compose takes a bare name to mean the environment's value
                raise BadSetting(f"{name[0]}, in {_ENV_FILE}, cannot be read. Write it as NAME=value.")


def load_settings() -> Settings:
    for name, value in os.environ.items():
        _refuse_unknown(name, value, "the environment")
    if _ENV_FILE.is_file():
        _check_env_file()
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        name = f"{PREFIX}{str(problem['loc'][0]).upper()}: " if problem["loc"] else ""
        raise BadSetting(name + message) from None


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
