"""Adds the paths of each link with their phases, and averages the power over a flat band.

If path i has the complex amplitude hᵢ through a pair of beams and the delay τᵢ, the mean power over
the bandwidth B is Σᵢ Σⱼ hᵢ* hⱼ sinc(B (τᵢ − τⱼ)).
"""

from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.core.fast_math import sin_2pi
from v2x_sim.core.interpolation import lerp
from v2x_sim.radio.antenna import ComplexArray
from v2x_sim.world.road.channel.beam_gain import Float32Array
from v2x_sim.world.road.channel.path_beams import (
    Antennas,
    PathBeams,
    locate_path_beams,
    write_path_amplitudes,
)
from v2x_sim.world.road.channel.propagation import Paths

FLOOR_DB = -100.0  # the SNR of an arm that receives no signal
FLOOR_SNR = np.float32(10 ** (FLOOR_DB / 10))
MAX_COHERENT_DELAY = 4
"""Paths whose delays differ by more than this many times 1 / B add in power. The sinc is 0 there,
and below 0.08 beyond."""

_MIN_RELATIVE_POWER = 1e-3  # below this, relative to its link's strongest, a long path is omitted
_MIN_LONG_PATH_VERTICES = 5  # a long path has at least three interactions
_MIN_POWER = 1e-5 * 10 ** (FLOOR_DB / 10)
_SINC = np.sinc(np.linspace(0, MAX_COHERENT_DELAY, 1025))


class _Workspace(NamedTuple):
    """For one link. A *rank* is the index of a path within its link."""

    end_amplitudes: tuple[Float32Array, Float32Array]
    """Shape (channel_sample, beam): one path at the transmitter, and at the receiver."""
    amplitudes: Float32Array
    """Shape (rank, channel_sample, beam_pair)."""
    power: Float32Array
    """Shape (channel_sample, beam_pair)."""


def sum_paths(
    snr: Float32Array,
    output_indices: IntArray,
    paths: Paths,
    gains: ComplexArray,
    transmitters: Antennas,
    receivers: Antennas,
    resolution_m: float,
    is_exact: bool,
) -> None:
    """Write the mean SNR of every pair of beams of each link.

    Args:
        snr: Output, linear, with shape (channel_sample, output, receive_beam, transmit_beam).
        output_indices: The output of each link. Other outputs are left as they are.
        paths: The paths of all links.
        gains: Their complex amplitudes between isotropic antennas, relative to the noise, with
            shape (path, channel_sample). Those that are negligible are set to 0.
        transmitters: The antennas at the first vertex of each path.
        receivers: Those at the last.
        resolution_m: The speed of light divided by the bandwidth.
        is_exact: If true, no beam gain is interpolated between the first and last samples.
    """
    path_offsets = paths.link_indices.searchsorted(np.arange(len(output_indices) + 1))
    is_selected = np.zeros(len(gains), np.bool_)
    is_long = np.diff(paths.vertex_offsets) >= _MIN_LONG_PATH_VERTICES
    _select_paths(is_selected, gains, path_offsets, np.where(is_long, _MIN_RELATIVE_POWER, 0))
    sample_count, output_count, receive_beam_count, transmit_beam_count = snr.shape
    shape = sample_count, receive_beam_count * transmit_beam_count
    workspace = _Workspace(
        end_amplitudes=(
            np.empty((sample_count, transmit_beam_count), np.float32),
            np.empty((sample_count, receive_beam_count), np.float32),
        ),
        amplitudes=np.empty((np.diff(path_offsets).max(initial=0), *shape), np.float32),
        power=np.zeros(shape, np.float32),
    )
    transmit = receive = locate_path_beams(transmitters, paths, is_selected, False, is_exact)
    end_count = 2 if len(receivers.tables.panels_deg) else 1
    if end_count == 2:
        receive = locate_path_beams(receivers, paths, is_selected, True, is_exact)
    _fill_snr(
        snr.reshape(sample_count, output_count, shape[1]),
        output_indices,
        path_offsets,
        gains,
        paths.length_m / resolution_m,
        (transmit, receive),
        end_count,
        workspace,
    )


def compute_path_gains(paths: Paths, amplitudes: FloatArray, wavelength_m: float) -> ComplexArray:
    """Multiply `amplitudes`, with shape (path, channel_sample), by the coefficients and phases."""
    gains = np.empty(amplitudes.shape, np.complex128)
    coefficients, length_m = paths.coefficients.ravel(), paths.length_m.ravel()
    _fill_gains(gains.ravel(), amplitudes.ravel(), coefficients, length_m, wavelength_m)
    return gains


@non_allocating_kernel
def _fill_gains(
    gains: ComplexArray,
    amplitudes: FloatArray,
    coefficients: ComplexArray,
    length_m: FloatArray,
    wavelength_m: float,
) -> None:
    for index in range(len(gains)):
        turns, amplitude = length_m[index] * (-1 / wavelength_m), amplitudes[index]
        phasor = complex(amplitude * sin_2pi(turns + 0.25), amplitude * sin_2pi(turns))
        gains[index] = coefficients[index] * phasor


@non_allocating_kernel
def _select_paths(
    is_selected: BoolArray,
    gains: ComplexArray,
    path_offsets: IntArray,
    min_relative_powers: FloatArray,
) -> None:
    """Set negligible `gains` to 0, and mark the paths that keep a gain at any sample."""
    for link in range(len(path_offsets) - 1):
        link_gains = gains[path_offsets[link] : path_offsets[link + 1]]
        for sample in range(gains.shape[1]):
            max_power = 0.0
            for rank in range(len(link_gains)):
                max_power = max(max_power, _compute_power(link_gains[rank, sample]))
            for rank in range(len(link_gains)):
                path = np.uint64(path_offsets[link] + rank)
                min_power = max(max_power * min_relative_powers[path], _MIN_POWER)
                if _compute_power(link_gains[rank, sample]) > min_power:
                    is_selected[path] = True
                else:
                    link_gains[rank, sample] = 0


@non_allocating_kernel
def _fill_snr(
    snr: Float32Array,
    output_indices: IntArray,
    path_offsets: IntArray,
    gains: ComplexArray,
    delays: FloatArray,
    beams: tuple[PathBeams, PathBeams],
    end_count: int,
    workspace: _Workspace,
) -> None:
    """`delays` are in units of 1 / B. The first `end_count` ends of a link have `beams`."""
    amplitudes, power, ray_offsets = workspace.amplitudes, workspace.power, beams[0].ray_offsets
    for link in range(len(output_indices)):
        start, stop = path_offsets[link], path_offsets[link + 1]
        link_gains, link_delays = gains[start:stop], delays[start:stop]
        for rank in range(stop - start):
            if ray_offsets[start + rank] == ray_offsets[start + rank + 1]:
                continue  # not selected
            for end in range(end_count):
                output = workspace.end_amplitudes[end] if end_count == 2 else amplitudes[rank]
                write_path_amplitudes(output, beams[end], start + rank)
            if end_count == 2:
                _multiply_ends(amplitudes[rank], workspace.end_amplitudes)
            for other in range(rank + 1):
                _add_path_pair(power, amplitudes, link_gains, link_delays, rank, other)
        output_index = np.uint64(output_indices[link])
        for sample in range(len(power)):
            for pair in range(power.shape[1]):
                snr[sample, output_index, pair] = max(power[sample, pair], FLOOR_SNR)
                power[sample, pair] = 0


def _multiply_ends(amplitudes: Float32Array, ends: tuple[Float32Array, Float32Array]) -> None:
    """Write the amplitude through each pair of beams, by receive beam and then transmit beam."""
    transmit, receive = ends
    for sample in range(len(amplitudes)):
        for receive_beam in range(receive.shape[1]):
            first_pair, scale = receive_beam * transmit.shape[1], receive[sample, receive_beam]
            for beam in range(transmit.shape[1]):
                amplitudes[sample, np.uint64(first_pair + beam)] = scale * transmit[sample, beam]


def _add_path_pair(
    power: Float32Array,
    amplitudes: Float32Array,
    gains: ComplexArray,
    delays: FloatArray,
    first: int,
    second: int,
) -> None:
    """Add the terms of the double sum in which the ranks `first` and `second` both occur."""
    first_amplitudes, second_amplitudes = amplitudes[first], amplitudes[second]
    for sample in range(len(power)):
        delay = abs(delays[first, sample] - delays[second, sample])
        if delay >= MAX_COHERENT_DELAY:
            continue
        product = (gains[first, sample] * gains[second, sample].conjugate()).real
        if product == 0:  # the amplitudes of a path that is not selected are undefined
            continue
        weight = np.float32(product if first == second else 2 * product * _look_up_sinc(delay))
        for pair in range(power.shape[1]):
            power[sample, pair] += (
                weight * first_amplitudes[sample, pair] * second_amplitudes[sample, pair]
            )


def _compute_power(gain: complex) -> float:
    return gain.real * gain.real + gain.imag * gain.imag


def _look_up_sinc(delay: float) -> float:
    """Return sin(π delay) / (π delay), for 0 ≤ delay < MAX_COHERENT_DELAY."""
    position = delay * ((len(_SINC) - 1) / MAX_COHERENT_DELAY)
    index = int(position)
    return float(lerp(_SINC[np.uint64(index)], _SINC[np.uint64(index + 1)], position - index))
