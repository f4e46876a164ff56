import ssl
import traceback
from itertools import islice
from pathlib import Path

import pytest

from mwr import ImageError, Predictor
from mwr.data.video.reading import read_frames, shown_name
from tests.data.images.cameras import camera
from tests.support import json_lines, mwr, refusal, run

SHOWN = {
    "admin:p@ss@door:554/main": "door:554/main",
    "admin:p/a?s#s=w@rd@door/main": "door/main",
    "me@home.org:pa/ss@[::1]:554/main": "[::1]:554/main",
    "door/user=admin&password=a&b/c&channel=1&stream=0.sdp": "door/user=...&channel=1&stream=0.sdp",
    "door/user=admin_password=x_channel=1_stream=0.sdp": "door/user=..._channel=1_stream=0.sdp",
    "door/channel=1_password=x": "door/channel=1_password=...",
    "door:88/cgi?cmd=snap&usr=me&pwd=p@ss": "door:88/cgi?cmd=...",
    "me:pw@door?Channel=2&loginpas=p@ss": "door?Channel=2&loginpas=...",
    "door/live;auth=YWRtaW46eA==": "door/live;auth=...",
    "door/live?pwd%3Dx": "door/live?pwd%3D...",
    "door/live/password/x/main": "door/live/password/...",
    "admin:forgot-the-host": "admin:...",
    "door/live/admin:x": "door/live/admin:...",
}
KEPT = (
    "door/cam/realmonitor?channel=1&subtype=0",
    "door:554/Streaming/Channels/101",
    "door/h264Preview_01_main",
    "door/axis-media/media.amp?videocodec=h264&resolution=640x480",
    "a-camera-at-the-front-door-1.example.org",
)


@pytest.mark.parametrize("scheme", ["rtsp://", "RTSPS://", "http://", "https://", "rtsp:/"])
def test_an_address_is_shown_without_its_secrets(scheme):
    expected = SHOWN | {each: each for each in KEPT}
    assert [shown_name(scheme + each) for each in expected] == [
        scheme + each for each in expected.values()
    ]


@pytest.mark.parametrize("token", ["aB3dEfGhIjKlMnOp", "123e4567-e89b-12d3-a456-426614174000"])
def test_tokens_are_hidden_and_still_tell_cameras_apart(token):
    one, other = (shown_name(f"rtsps://nvr:7441/{t}?enableSrtp") for t in (token, token[::-1]))
    assert one != other and one.startswith("rtsps://nvr:7441/...") and len(one) == 35


def test_a_files_name_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ab:").mkdir()
    Path("ab:/me@home.png").touch()
    for name in ("ab:/me@home.png", "C:/me@home/pwd=1.png", "a/pwd=1.png"):
        assert shown_name(name) == name


def test_nothing_that_a_job_leaves_has_the_password(bundle, tmp_path):
    out = ("--out", tmp_path / "rows.csv", "--draw", tmp_path / "drawn")
    with camera(3, hang_up=True) as address:
        said = mwr("-v", "predict", bundle, f"{address}&password=hunter2", *out, fails=True).output
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert "door&password=...," in (tmp_path / "rows.csv").read_text() and len(files) >= 3
    assert not any(b"hunter2" in bytes(each) + each.read_bytes() for each in files)
    said += refusal("check", bundle, f"{address}&password=hunter2")
    assert "hunter2" not in said and "password=..." in said


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    """A certificate that signs itself, and a server's side of TLS with it, for each host."""
    found, folder = {}, tmp_path_factory.mktemp("tls")
    for name, host in (("own", "127.0.0.1"), ("another", "127.0.0.1"), ("elsewhere", "127.0.0.9")):
        cert, key = folder / f"{name}.pem", folder / f"{name}.key"
        kind = ("-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
        subject = ("-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{host}")
        run("openssl", "req", *kind, *subject, "-out", cert, "-keyout", key)
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(cert, key)
        found[name] = cert, tls
    return found


@pytest.mark.parametrize(
    ("served", "trusted"), [("own", None), ("own", "another"), ("elsewhere", "elsewhere")]
)
def test_a_certificate_that_is_not_trusted_or_for_another_host(bundle, certified, served, trusted):
    with (
        Predictor(bundle, "cpu", camera_cert=trusted and certified[trusted][0]) as model,
        camera(3, True, certified[served][1]) as address,
        pytest.raises(ImageError, match=r"certificate is not trusted.*--camera-cert") as caught,
    ):
        list(model.predict_video(address + "?pwd=" + "hunter" + "2", faces=False))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_cameras_own_certificate_or_the_systems(bundle, certified, monkeypatch):
    cert, tls = certified["own"]
    with camera(3, True, tls) as address:
        options = ("--camera-cert", cert, "--format", "jsonl")
        said = mwr("predict", bundle, address, *options, fails=True)
    assert json_lines(said.stdout)[-2]["frame"] == 2
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    with camera(3, True, tls) as address:
        assert len(list(islice(read_frames(address), 3))) == 3
    monkeypatch.setenv("SSL_CERT_FILE", "nowhere")
    monkeypatch.setattr("certifi.where", lambda: cert)
    with camera(3, True, tls) as address:
        assert len(list(islice(read_frames(address), 3))) == 3


@pytest.mark.parametrize(("name", "cause"), [("nowhere", "No such file"), (__file__, "PEM")])
def test_a_bad_certificate_file_is_named(certified, name, cause):
    with camera(3, True, certified["own"][1]) as address, pytest.raises(ImageError, match=cause):
        list(read_frames(address, camera_cert=name))
