"""Tests of the radio formulas against reference values from ns-3, Sionna and 5G-LENA."""

from pathlib import Path

import numpy as np
import pytest

from v2x_sim.radio import antenna, blockage, compute_wavelength_m, pathloss
from v2x_sim.radio.mcs import MCS, compute_block_success

REFERENCE_DIRECTORY = Path(__file__).parents[3] / "shared" / "reference" / "radio"
pytestmark = pytest.mark.skipif(
    not REFERENCE_DIRECTORY.is_dir(), reason="needs ../shared/reference/radio"
)


def read_reference_table(name):
    import pandas as pd

    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv")


def get_panel_direction(row):
    azimuth, zenith = np.radians([row.azimuth_deg, row.zenith_deg])
    direction = np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)
    return antenna.rotate_to_panel_frame(direction, row.bearing_deg, row.downtilt_deg)


@pytest.mark.parametrize(
    ("name", "row_count", "tolerance_db"),
    [("ns3_pathloss", 20, 1e-4), ("sionna_pathloss_fr2", 40, 6e-3)],
)
def test_path_loss_matches_ns3_and_sionna(name, row_count, tolerance_db):
    table = read_reference_table(name).query("model not in ('rma', 'uma')")
    assert len(table) == row_count
    for row in table.itertuples():
        arguments = np.hypot(row.d2d_m, row.h_a_m - row.h_b_m), row.fc_ghz
        if row.model == "umi":
            model = pathloss.umi_db if row.state == "LOS" else pathloss.umi_nlos_db
            arguments += row.h_a_m, row.h_b_m
        elif row.state == "NLOS":
            model = pathloss.nlos_db
        else:
            model = pathloss.urban_db if row.model == "v2v_urban" else pathloss.highway_db
        assert model(*arguments) == pytest.approx(row.expected_pathloss_db, abs=tolerance_db), row


def test_shadowing_standard_deviation_matches_ns3():
    table = read_reference_table("ns3_shadowing_sigma").query(
        "usable == 1 and model not in ('rma', 'uma')"
    )
    expected = {
        row.model.removeprefix("v2v_"): (row.expected_sigma_los_db, row.expected_sigma_nlos_db)
        for row in table.itertuples()
    }
    assert expected == pathloss.SHADOWING_DB


def test_element_gain_matches_sionna():
    for row in read_reference_table("sionna_element_gain").itertuples():
        gain_dbi = antenna.compute_element_gain_dbi(
            get_panel_direction(row), antenna.ELEMENTS["tr38901"]
        )
        assert gain_dbi == pytest.approx(row.expected_gain_dbi, abs=1e-4), row


def test_array_gain_matches_ns3():
    for row in read_reference_table("ns3_array_gain").itertuples():
        _, left, up = direction = get_panel_direction(row)
        gain_dbi = antenna.compute_element_gain_dbi(direction, antenna.ELEMENTS[row.element])
        for element_count, sine in ((row.cols, np.array([left])), (row.rows, np.array([up]))):
            weights = antenna.compute_beam_weights(element_count, sine)
            gain_dbi += 10 * np.log10(antenna.compute_array_gain(weights, sine).item())
        assert gain_dbi == pytest.approx(row.expected_gain_dbi, abs=1e-9), row


def test_dft_weights_match_sionna():
    for row in read_reference_table("sionna_dft_weights").itertuples():
        beam_count = row.n_elements * row.oversampling
        sines = antenna.compute_beam_sines(row.n_elements, row.oversampling, beam_count)
        weights = antenna.compute_beam_weights(row.n_elements, sines)[
            (row.beam + beam_count // 2) % beam_count
        ]
        assert weights[row.element] == pytest.approx(complex(row.re, row.im), abs=1e-8), row


@pytest.mark.parametrize("is_direct", [True, False])
def test_blockage_matches_sionna(is_direct):
    for row in read_reference_table("sionna_blockage_b").itertuples():
        receiver = np.array([row.rx_x, row.rx_y, row.rx_z])
        ray = (row.tx_x, row.tx_y, row.tx_z) - receiver
        centre = (row.screen_x, row.screen_y, row.screen_z) - receiver
        exact_m = 0.299792458 / row.fc_ghz  # Sionna does not round the speed of light
        assert compute_wavelength_m(row.fc_ghz) == pytest.approx(exact_m, rel=1e-3)
        shadow = blockage.compute_screen_shadow(
            ray, centre, row.screen_w, row.screen_h, exact_m, is_direct
        )
        expected_db = row.expected_direct_db if is_direct else row.expected_indirect_db
        assert blockage.compute_loss_db(1 - shadow) == pytest.approx(expected_db, abs=1e-4), row


def test_mcs_table_matches_5g_lena():
    for row, mcs in zip(read_reference_table("mcs_table1").itertuples(), MCS, strict=True):
        assert mcs[:2] == (row.qm, row.rate_x1024)
        assert mcs.efficiency == pytest.approx(row.spectral_efficiency, abs=1e-4)


@pytest.mark.parametrize(
    ("block_bits", "max_rms_error_db", "max_error_db"),
    [(100, 0.32, 1.34), (500, 0.16, 0.60), (1000, 0.18, 0.52), (2000, 0.12, 0.24)],
)
def test_block_error_fit_is_within_its_documented_error(block_bits, max_rms_error_db, max_error_db):
    """The fit's errors are known to two decimals."""
    table = read_reference_table("sionna_bler_table1").query(
        f"code_block_bits == {block_bits} and 0.01 < bler < 0.99"
    )
    snr_db = np.linspace(-15, 30, 9001)
    errors_db = np.array(
        [
            np.interp(1 - row.bler, compute_block_success(snr_db, MCS[row.mcs], block_bits), snr_db)
            - row.snr_db
            for row in table.itertuples()
        ]
    )
    assert np.sqrt(np.mean(errors_db**2)).round(2) <= max_rms_error_db
    assert np.abs(errors_db).max().round(2) <= max_error_db
