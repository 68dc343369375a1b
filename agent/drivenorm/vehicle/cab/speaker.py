"""Makes each cue's sound once, and plays it with ALSA's aplay."""

import array
import asyncio
import contextlib
import io
import math
import shutil
import subprocess
import wave

from drivenorm.errors import UserError
from drivenorm.vehicle.cab.cues import CUES, Cue, Note, Rank

RATE = 22_050  # espeak-ng's, so that a phrase can follow a tone
_FADE_S = 0.005  # a note that starts or stops at once clicks
_PEAKS = {Rank.COLLISION: 32_000, Rank.FLAG: 16_000, Rank.NOTICE: 16_000}
_PATIENCE_S = 3.0  # beyond a sound's length; aplay waits for ever for a device that is in use


class Speaker:
    def __init__(self, device: str, speech: bool) -> None:
        self._device = device
        aplay = _program("aplay", package="alsa-utils")
        self._command = [aplay, "-q", f"--device={device}", "-traw", "-fS16_LE", "-c1", f"-r{RATE}"]
        self._sounds = {
            cue: b"".join(_tone(note, _PEAKS[cue.rank]) for note in cue.notes)
            + (_spoken(cue.phrase) if speech else b"")
            for cue in CUES.values()
        }

    async def check(self) -> None:
        await self._play(_silence(0.05))

    async def play(self, cue: Cue) -> None:
        """Cancelling this cuts the sound off, and frees the device."""
        await self._play(self._sounds[cue])

    async def _play(self, samples: bytes) -> None:
        player = await asyncio.create_subprocess_exec(
            *self._command, stdin=subprocess.PIPE, stderr=subprocess.PIPE
        )
        try:
            async with asyncio.timeout(len(samples) / 2 / RATE + _PATIENCE_S):
                _, complaint = await player.communicate(samples)
        except TimeoutError:
            complaint = b"it is in use, or does not answer"
        finally:
            if player.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    player.kill()
                await player.wait()
        if player.returncode:
            raise UserError(
                f"cannot play on {self._device!r} ({_last_line(complaint)}): "
                "set cab_device to a name from 'aplay -L', or cab_sound to none"
            )


def _tone(note: Note, peak: int) -> bytes:
    def sample(t: float) -> int:
        fade = min(1.0, t / _FADE_S, (note.seconds - t) / _FADE_S)
        return round(peak * fade * math.sin(math.tau * note.hertz * t))

    samples = array.array("h", (sample(i / RATE) for i in range(int(note.seconds * RATE))))
    return samples.tobytes() + _silence(note.rest_s)


def _silence(seconds: float) -> bytes:
    return bytes(2 * round(seconds * RATE))


def _spoken(phrase: str) -> bytes:
    command = [_program("espeak-ng", package="espeak-ng"), "-ven", "--stdout", phrase]
    result = subprocess.run(command, capture_output=True)
    if result.returncode or not result.stdout:
        raise UserError(f"espeak-ng cannot speak: {_last_line(result.stderr)}")
    with wave.open(io.BytesIO(result.stdout)) as sound:
        return bytes(sound.readframes(sound.getnframes()))


def _program(name: str, package: str) -> str:
    if path := shutil.which(name):
        return path
    raise UserError(f"{name} is missing: run 'sudo apt install {package}', or change cab_sound")


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
