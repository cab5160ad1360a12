"""Which of S3's faults pass, how long to wait for those, and the others in words."""

import time
from collections.abc import Mapping
from typing import Any

from botocore import exceptions

from jat_pipeline.errors import RunError, SetupError
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage import s3

NETWORK_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "OperationAborted", "SlowDown")
_REDIRECTS = (301, 302, 307)
_WRONG_REGION = ("AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion")
_RENEW = "Get new ones, and run the same command again to resume."
_CAUSES = {
    "ExpiredToken": f"Your AWS credentials have expired. {_RENEW}",
    "TokenRefreshRequired": f"Your AWS credentials have expired. {_RENEW}",
    "InvalidToken": f"The session token of your AWS credentials is not valid. {_RENEW}",
    "InvalidAccessKeyId": "The store does not know your access key. Check your keys and AWS_ENDPOINT_URL.",
    "SignatureDoesNotMatch": "Your secret key does not belong to your access key. Check your keys.",
    "RequestTimeTooSkewed": "This machine's clock is too far from the store's. Set it right.",
    "NoSuchBucket": "There is no such bucket. Check its name and AWS_ENDPOINT_URL, or create it.",
}
_OVERTAKEN = ("NoSuchUpload", "InvalidPart", "InvalidRange")

Answer = Mapping[str, Any]  # As botocore parses it.


def code_of(answer: Answer) -> str:
    return answer.get("Error", {}).get("Code", "")


def _status_of(answer: Answer) -> int:
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _region_in(answer: Answer) -> str | None:
    headers = answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return headers.get("x-amz-bucket-region") or answer.get("Error", {}).get("Region")


def _is_misdirected(answer: Answer) -> bool:
    return _status_of(answer) in _REDIRECTS or code_of(answer) in _WRONG_REGION


def _passes(fault: Exception | Answer) -> bool:
    if isinstance(fault, Exception):
        return isinstance(fault, NETWORK_ERRORS) and "CERTIFICATE_VERIFY_FAILED" not in str(fault)
    return _status_of(fault) in _PASSING_STATUSES or code_of(fault) in _PASSING_CODES


class Patience:
    """Repeats each request, so a transfer keeps the parts that it has. Any answer from the bucket renews the time."""

    def __init__(self, bucket: str, is_known_region: bool) -> None:
        self._bucket = bucket
        self._is_known_region = is_known_region
        self._answered = self._complained = float("-inf")
        self._told_region = False

    def pause(self, failing_since: float, attempts: int) -> float | None:
        """Returns the seconds until the next attempt, or None to give up."""
        now = time.monotonic()
        limit = s3.OUTAGE_SECONDS
        if now - max(failing_since, self._answered) > limit or now - failing_since > 5 * limit:
            return None
        if attempts > 1 and now - self._complained > limit:
            self._complained = now
            log(f"s3://{self._bucket} does not answer; trying again for {limit} s")
        return min(0.05 * 2 ** min(attempts, 5), 1.0)

    def needs_retry(
        self,
        response: tuple[Any, Answer] | None,
        caught_exception: Exception | None,
        request_dict: dict[str, Any],
        operation: Any,
        attempts: int,
        **_: object,
    ) -> float | None:
        """Handles botocore's event of this name."""
        answer = response[1] if response else {}
        if response and not _passes(answer):
            self._answered = time.monotonic()
            self._note_region(answer, operation.name)
        # The next run sweeps up after an abort that was lost, so Ctrl-C need not wait for one.
        if not _passes(caught_exception or answer) or operation.name == "AbortMultipartUpload":
            return None
        if caught_exception and not self._is_known_region:
            raise SetupError(f"Cannot reach s3://{self._bucket}: AWS has no region {s3.region()!r}. Check AWS_REGION.")
        return self.pause(request_dict["context"].setdefault("failing_since", time.monotonic()), attempts)

    def _note_region(self, answer: Answer, operation: str) -> None:
        """botocore follows an answer that names the right region."""
        if not _is_misdirected(answer):
            return
        if (right := _region_in(answer)) is None and operation == "HeadBucket":
            raise _wrong_region(f"s3://{self._bucket}", None)  # botocore would go on asking for ever.
        if right and s3.region() not in (None, right) and not self._told_region:
            self._told_region = True
            log(f"s3://{self._bucket} is in the region {right}, not {s3.region()}; set AWS_REGION={right}")


def _wrong_region(location: str, right: str | None) -> SetupError:
    fix = f"Set AWS_REGION={right}" if right else "Set AWS_REGION to the bucket's region"
    return SetupError(f"Cannot use {location}: its bucket is in another region. {fix}, and check AWS_ENDPOINT_URL.")


def in_words(error: exceptions.ClientError | exceptions.BotoCoreError, location: str, has_keys: bool) -> Exception:
    answer = error.response if isinstance(error, exceptions.ClientError) else {}
    code = code_of(answer)
    if _passes(answer or error):
        return RunError(f"{location} did not answer for {s3.OUTAGE_SECONDS} s. Run again to resume: {error}")
    if code in _OVERTAKEN:
        return RunError(f"A transfer in {location} was lost, or its file changed. Run again to resume: {error}")
    if _is_misdirected(answer):
        return _wrong_region(location, _region_in(answer))
    if code in _CAUSES:
        cause = _CAUSES[code]
    elif _status_of(answer) == 403 and not has_keys:
        cause = "This machine has no AWS credentials. Give it keys, a profile or an instance profile."
    elif _status_of(answer) == 403:
        cause = "Check that the bucket exists, and that your keys allow it and have not expired."
    elif "object lock" in str(error).lower():
        cause = "The bucket's Object Lock forbids this. Use a bucket without it."
    else:
        cause = "Check your AWS credentials, AWS_REGION and AWS_ENDPOINT_URL."
    return SetupError(f"Cannot use {location}. {cause} {error}")
