"""Synthetic MR artefacts. Each injector alters one image (row, column) whose tissue level is 1."""

import numpy as np


def build_smooth_phase(shape, rng):
    rows, columns = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    weights = rng.uniform(-1.5, 1.5, 4)
    return np.exp(1j * np.tensordot(weights, [rows, columns, rows**2, columns**2], 1))


def draw_frequency(shape, rng):
    """Return cycles across each axis, for a period of 3 to 16 pixels at any angle."""
    angle, period = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(3), np.log(16)))
    period = min(period, min(shape) / 8)
    return np.array([np.sin(angle), np.cos(angle)]) * shape / period


def add_sine_wave(image, amplitude, rng):
    """Add stripes in image space, at a frequency between the samples of k-space."""
    frequency = draw_frequency(image.shape, rng) / image.shape
    angles = 2 * np.pi * np.tensordot(frequency, np.indices(image.shape), 1)
    return np.abs(image + amplitude * np.cos(angles + rng.uniform(0, 6)))


def add_kspace_spikes(image, amplitude, rng, count=1):
    """Add points to the k-space of a complex image with a smooth phase."""
    kspace = np.fft.fft2(image * build_smooth_phase(image.shape, rng), norm="forward")
    for _ in range(count):
        index = tuple(draw_frequency(image.shape, rng).round().astype(int))
        kspace[index] += amplitude * np.exp(1j * rng.uniform(0, 6))
    return np.abs(np.fft.ifft2(kspace, norm="forward"))


def add_herringbone(image, amplitude, rng):
    return add_kspace_spikes(image, amplitude, rng, count=3)


def add_bright_line(image, amplitude, rng, column):
    result = image.copy()
    result[:, column] += amplitude
    return result


def add_dashed_line(image, amplitude, rng, column):
    result = image.copy()
    result[:, column : column + 2] += 2 * amplitude * (np.arange(len(image)) % 4 < 2)[:, None]
    return result


def add_noisy_band(image, amplitude, rng, column):
    """Add complex noise to three columns."""
    result = image.astype(complex)
    result[:, column - 1 : column + 2] += amplitude * rng.normal(size=(len(image), 3, 2)) @ [1, 1j]
    return np.abs(result)


def add_rf_tone(image, amplitude, rng, column):
    """Add a tone to each readout in k-space, with a random phase and between two columns."""
    row_count, column_count = image.shape
    times = np.fft.fftfreq(column_count)
    angles = -2 * np.pi * (column + 0.3) * times + rng.uniform(0, 2 * np.pi, (row_count, 1))
    kspace = np.fft.fft2(image) + 1.6 * amplitude * np.sqrt(row_count) * np.exp(1j * angles)
    return np.abs(np.fft.ifft2(kspace))


def replace_with_noise(image, sigma, rng):
    return np.hypot(*rng.normal(0, sigma, (2, *image.shape)))


def add_ghost(image, fraction, shift):
    return image + fraction * np.roll(image, shift, axis=-2)


def add_motion(image, shift_pixels, rng):
    """Displace the object during a random third of the phase-encoding steps, which are rows."""
    row_count = len(image)
    shifts = rng.normal(0, shift_pixels, (2, row_count, 1)) * (rng.random((row_count, 1)) < 1 / 3)
    angles = shifts[0] * np.fft.fftfreq(row_count)[:, None]
    angles = angles + shifts[1] * np.fft.fftfreq(image.shape[1])
    return np.abs(np.fft.ifft2(np.fft.fft2(image) * np.exp(2j * np.pi * angles)))


def fold_rows(images, first_row, last_row):
    """Return `images` as acquired with a field of view from `first_row` to `last_row`."""
    row_count = last_row - first_row
    result = np.zeros((*images.shape[:-2], row_count, images.shape[-1]), images.dtype)
    for row in range(images.shape[-2]):
        result[..., (row - first_row) % row_count, :] += images[..., row, :]
    return result


SPIKE_INJECTORS = (add_sine_wave, add_kspace_spikes, add_herringbone)
ZIPPER_INJECTORS = (add_bright_line, add_dashed_line, add_noisy_band, add_rf_tone)
