import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.errors import UsageError
from ladle.sources import holds_secret, public_name
from tests.sources.packing import found


@pytest.mark.parametrize(
    "name", ["a?b=c@d.csv", "C://a.csv", "-", "https://h:8/a@b.csv", "http://[::1]/a", "s3://b/d=0?/e=1/#?.csv"]
)
def test_names_without_a_secret_stay(name):
    assert (public_name(name), holds_secret(name)) == (name, False)


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("HTTPS://ann:p@ss@h/a.csv?to=a@b&sig=x#y", "HTTPS://h/a.csv"),
        ("http://h?token", "http://h"),
        ("s3://key:secret@b/a.csv?X-Amz-Signature=x", "s3://b/a.csv"),
        ("https://ann:p/ss@h/a.csv", "https://..."),
    ],
)
def test_secrets_come_off(name, public):
    assert (public_name(name), holds_secret(name)) == (public, True)


# Digits alone before a slash, or an @ before one, would make a sound URL of another host.
@given(scheme=st.sampled_from(["https", "s3", "ftp"]), before=st.text("/?#:%[]a\n"), after=st.text("/?#:@%a1=\n"))
def test_no_password_shows_however_it_is_written(scheme, before, after):
    name = f"{scheme}://ann:{before}hush{after}@h/a.csv?key=hush"
    assert "hush" not in public_name(name)
    assert holds_secret(name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("postgresql://ann:hush@127.0.0.1/db", "is a database"),
        ("s3://key:hush@bucket/a.csv", "AWS_ACCESS_KEY_ID"),
        ("https://ann:hush/x@127.0.0.1/a.csv", "%2F"),
        ("", "empty"),
    ],
)
def test_wrong_names(bucket, name, message):
    with pytest.raises(UsageError, match=message) as caught:
        found(name)
    assert "hush" not in str(caught.value)
