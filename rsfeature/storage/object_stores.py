"""Clients for S3, Google Cloud Storage and Azure, configured by the same variables as GDAL."""

import configparser
import contextlib
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import obstore.store

from rsfeature.errors import RsfeatureError
from rsfeature.storage.http_files import request_url

_BUCKET_URL = "https://s3.amazonaws.com/{bucket}"
RETRY_CONFIG = {"max_retries": 4}
_CLIENT_OPTIONS = {"allow_http": True, "timeout": "120s"}  # only an explicit http:// endpoint uses HTTP
_ROLE_VARIABLES = "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_"


def open_store(scheme: str, bucket: str) -> obstore.store.ObjectStore:
    """Return the client of `bucket`. It is cached, with its connections, until the environment changes."""
    prefixes = "AWS_", "AZURE_", "GOOGLE_", "GS_", "CPL_"
    variables = frozenset((name, value) for name, value in os.environ.items() if name.startswith(prefixes))
    return _create_store(scheme, bucket, variables)


@functools.lru_cache(maxsize=32)
def _create_store(scheme: str, bucket: str, variables: frozenset[tuple[str, str]]) -> Any:
    config = _CONFIG_BUILDERS[scheme](bucket, dict(variables))
    options: dict[str, Any] = {"client_options": _CLIENT_OPTIONS, "retry_config": RETRY_CONFIG}
    config = {key: value for key, value in config.items() if value}  # obstore's variables supply the rest
    return obstore.store.from_url(f"{scheme}://{bucket}", **options, **config)


def _is_enabled(value: str | None) -> bool:
    return (value or "no").lower() not in ("no", "false", "off", "0")


def _build_s3_config(bucket: str, variables: Mapping[str, str]) -> dict[str, Any]:
    profile = _read_aws_profile(variables)
    endpoint = variables.get("AWS_S3_ENDPOINT")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'https' if _is_enabled(variables.get('AWS_HTTPS', 'yes')) else 'http'}://{endpoint}"
    has_endpoint = endpoint or any(name.startswith("AWS_ENDPOINT") for name in variables)
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or profile.get("region")
    config: dict[str, Any] = {
        "endpoint": endpoint,
        "region": region if has_endpoint else _find_bucket_region(bucket) or region,
        "disable_bulk_delete": True,  # some S3-compatible stores lack it
        "skip_signature": _is_enabled(variables.get("AWS_NO_SIGN_REQUEST")),
    }
    if "AWS_ACCESS_KEY_ID" in variables:
        return config
    if "aws_access_key_id" in profile:
        keys = "access_key_id", "secret_access_key", "session_token"
        return config | {key: profile.get(f"aws_{key}") for key in keys}
    # obstore's last resort is the instance metadata service, even if this variable forbids it.
    if _is_enabled(variables.get("AWS_EC2_METADATA_DISABLED")):
        config["skip_signature"] |= not any(name.startswith(_ROLE_VARIABLES) for name in variables)
    return config


def _read_aws_profile(variables: Mapping[str, str]) -> dict[str, str]:
    """Read the settings of the active profile from ~/.aws, which obstore ignores."""
    name = variables.get("AWS_PROFILE", "default")
    paths = (
        variables.get("AWS_CONFIG_FILE", "~/.aws/config"),
        variables.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    )
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([Path(path).expanduser() for path in paths], "utf-8-sig")
    except configparser.Error, UnicodeError:  # its message would quote a line, which may be a key
        raise RsfeatureError(f"Cannot parse {' or '.join(paths)}. Correct the file.") from None
    sections = filter(parser.has_section, (f"profile {name}", name))
    return {key: value for section in sections for key, value in parser.items(section)}


def _find_bucket_region(bucket: str) -> str | None:
    """Return the region that AWS reports for `bucket`. Unlike GDAL, obstore follows no redirect to it."""
    with contextlib.suppress(OSError):
        return request_url("HEAD", _BUCKET_URL.format(bucket=bucket)).headers.get("x-amz-bucket-region")
    return None


def _build_gcs_config(bucket: str, variables: Mapping[str, str]) -> dict[str, Any]:
    is_anonymous = _is_enabled(variables.get("GS_NO_SIGN_REQUEST"))
    return {
        "base_url": variables.get("CPL_GS_ENDPOINT", "").rstrip("/"),
        "skip_signature": is_anonymous,
        # For a write, obstore ignores `skip_signature`, and would ask the metadata service for a token.
        "bearer_token": "anonymous" if is_anonymous else None,
    }


def _build_azure_config(bucket: str, variables: Mapping[str, str]) -> dict[str, Any]:
    pairs = (item.partition("=") for item in variables.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    connection = {key: value for key, _, value in pairs}
    return {
        "account_name": connection.get("AccountName") or variables.get("AZURE_STORAGE_ACCOUNT"),
        "account_key": connection.get("AccountKey"),
        "sas_key": connection.get("SharedAccessSignature"),
        "endpoint": connection.get("BlobEndpoint"),
        "token": variables.get("AZURE_STORAGE_ACCESS_TOKEN"),
        "skip_signature": _is_enabled(variables.get("AZURE_NO_SIGN_REQUEST")),
    }


_CONFIG_BUILDERS = {"s3": _build_s3_config, "gs": _build_gcs_config, "az": _build_azure_config}
