"""Sizes, elevations and buildings of imported traffic."""

import tomllib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from v2x_sim.analysis.inspection import inspect_file
from v2x_sim.errors import InputError

RSU = {"x_m": 0, "y_m": -17}
NO_SHADOWING = {"shadowing_db": 0}
# The car's centre is at (-50, 6) at time 0, and the trailer's is on the ray to the RSU.
CAR = {"type": "passenger", "x": -52.5, "y": 6}
TRAILER = {"type": "trailer", "x": -49.55, "y": 2}
NORTH_BUILDING = '<poly id="north" type="building" shape="-99,16 0,16 0,30 -99,30"/>'
KIOSK_SHAPE = 'shape="-30,-7 -22,-7 -22,-3 -30,-3"'
ZONE_SHAPE = 'shape="-150,-10 90,-10 90,40 -150,40"'


@pytest.fixture
def fcd_writer(tmp_path):
    """A function that writes a SUMO FCD file of vehicles that drive west at 10 m/s."""

    def write_fcd(*vehicles, header=""):
        steps = [
            f'<timestep time="{t}">'
            + "".join(
                f'<vehicle id="{index}" type="{vehicle["type"]}" x="{vehicle["x"] - 10 * t}" '
                f'y="{vehicle["y"]}" z="{vehicle.get("z", 0) + vehicle.get("climb_mps", 0) * t}" '
                'angle="270"/>'
                for index, vehicle in enumerate(vehicles)
            )
            + "</timestep>"
            for t in range(3)
        ]
        path = tmp_path / "drive.fcd.xml"
        path.write_text(f"{header}<fcd-export>{''.join(steps)}</fcd-export>", "utf-8")
        return path

    return write_fcd


@pytest.fixture
def polygon_writer(tmp_path):
    def write_polygons(*polygons):
        path = tmp_path / "town.poly.xml"
        path.write_text(f"<additional>{''.join(polygons)}</additional>")
        return path

    return write_polygons


def get_first_frame(world):
    return next(world.frames(0, 0, 1))


@pytest.mark.parametrize(
    ("type_name", "expected_size_m"),
    [
        ("truck", (7.1, 2.4, 2.4)),
        ("truck_mw_truck", (7.1, 2.4, 2.4)),
        ("truck_trailer", (16.5, 2.55, 4)),
        ("delivery", (6.5, 2.16, 2.86)),
        ("rail", (135, 2.84, 3.75)),
        ("urban_rail_urban", (109.5, 3, 3.6)),
        ("CityBus@bus3", (12, 2.5, 3.4)),
        ("DEFAULT_BIKETYPE", (1.6, 0.65, 1.7)),
        ("\N{FULLWIDTH LATIN SMALL LETTER B}us", (12, 2.5, 3.4)),
        ("business", (5, 1.8, 1.5)),
    ],
)
def test_sumo_types_get_sumo_default_sizes(road_factory, fcd_writer, type_name, expected_size_m):
    frame = get_first_frame(road_factory(mobility={"file": fcd_writer(CAR | {"type": type_name})}))
    assert_allclose(frame.size_m, [expected_size_m])
    assert frame.x_m == pytest.approx(CAR["x"] + expected_size_m[0] / 2)


def test_route_file_gives_the_sizes_and_inspect_finds_it(road_factory, fcd_writer, tmp_path):
    routes = tmp_path / "town.rou.xml"
    routes.write_text(
        '<routes><vType id="truck" length="4"/><vTypeDistribution id="mix">'
        '<vType id="t1" vClass="bus" length="18"/></vTypeDistribution>'
        '<vType id="t2" refId="t1" height="4"/></routes>'
    )
    vehicles = [CAR | {"type": name, "y": y} for y, name in enumerate(["truck", "t1", "t2"])]
    file = fcd_writer(*vehicles, header='<!-- <route-files value="town.rou.xml"/> -->')
    world = road_factory(**tomllib.loads(inspect_file(file, {}, should_plot=False))["scenario"])
    assert_allclose(get_first_frame(world).size_m, [(4, 1.8, 1.5), (18, 2.5, 3.4), (18, 2.5, 4)])
    assert world.scenario.get_input_paths() == [file, routes]
    with pytest.raises(InputError, match="no <vType> with id 'passenger'"):
        road_factory(mobility={"file": fcd_writer(CAR), "routes": routes})


def test_size_columns_override_defaults_and_types_override_both(road_factory, tmp_path):
    file = tmp_path / "tracks.csv"
    vehicles = ["1,car,0,3.6,1.6", "2,class3,-4,16.5,2.5"]
    rows = [f"{step},{10 * step},{vehicle}" for step in range(2) for vehicle in vehicles]
    file.write_text("\n".join(["time,x,id,type,y,length,width", *rows]))
    frame = get_first_frame(road_factory(mobility={"file": file}))
    assert_allclose(frame.size_m, [(3.6, 1.6, 1.6), (16.5, 2.5, 3)])
    world = road_factory(
        mobility={"file": file, "types": {"class3": {"height_m": 4, "width_m": 2}}}
    )
    assert (16.5, 2, 4, 4) in world.deployment.served_dimensions


def test_zero_length_requires_a_class(road_factory, tmp_path):
    file = tmp_path / "tracks.csv"
    rows = [
        f"{step},{length},{200 + step},{length},{length},1"
        for length in (0, 4)
        for step in range(2)
    ]
    file.write_text("\n".join(["time,id,x,y,length,width", *rows]))
    with pytest.raises(InputError, match=r"has length 0.*add a type column"):
        road_factory(mobility={"file": file})


def test_highd_corner_becomes_the_centre_in_both_directions(road_factory, tmp_path):
    file = tmp_path / "01_tracks.csv"
    rows = [
        f"{step},{direction},{100 + direction * step},{20 + 4 * direction},16,2.5,0,0"
        for direction in (-1, 1)
        for step in range(3)
    ]
    file.write_text("\n".join(["frame,id,x,y,width,height,xVelocity,yVelocity", *rows]))
    frame = get_first_frame(road_factory(mobility={"file": file, "frame_rate_hz": 25}))
    assert_allclose([frame.x_m, frame.y_m], [[108, 108], [17.25, 25.25]])


@pytest.mark.parametrize("elevation_m", [520, -30])
@pytest.mark.parametrize("model", ["urban", "umi"])
def test_uniform_elevation_leaves_levels_and_context_unchanged(
    road_factory, chunk_collector, fcd_writer, polygon_writer, elevation_m, model
):
    buildings = polygon_writer(NORTH_BUILDING, f'<poly type="building" {KIOSK_SHAPE}/>')

    def collect_chunks_at(z_m):
        file = fcd_writer(CAR | {"z": z_m}, TRAILER | {"z": z_m})
        rsus = [RSU | {"elevation_m": z_m}, {"x_m": -20, "y_m": -2, "elevation_m": z_m}]
        mobility = {"file": file, "buildings": buildings}
        return chunk_collector(
            road_factory(mobility=mobility, unit=rsus, radio={"model": model}, duration_s=0.4)
        )

    for actual, expected in zip(collect_chunks_at(elevation_m), collect_chunks_at(0), strict=True):
        assert_allclose(actual.levels_db, expected.levels_db, atol=1e-6)
        assert_allclose(actual.context, expected.context)


def test_vehicle_on_a_bridge_does_not_block_the_road_below(road_factory, fcd_writer):
    def get_blockage_db(trailer_z_m):
        world = road_factory(
            mobility={"file": fcd_writer(CAR, TRAILER | {"z": trailer_z_m})}, unit=[RSU]
        )
        return [path.losses_db["blockage"] for path in world.link_budget(0, 0, 0, 0).paths]

    assert min(get_blockage_db(0)) > 15
    assert get_blockage_db(8) == pytest.approx([0, 0], abs=0.3)


def test_elevation_is_interpolated_into_the_path_geometry(road_factory, fcd_writer):
    file = fcd_writer(CAR | {"z": 8, "climb_mps": 1})
    world = road_factory(mobility={"file": file}, unit=[RSU | {"elevation_m": 0}])
    direct, ground_path = world.link_budget(0, 0, 1.5, 0).paths
    antenna_z_m = 8 + 1.25 + 1.5  # the centre is 2.5 m behind the bumper, on a 10 % grade
    assert_allclose(direct.points_m, [[0, -17, 5], [-65, 6, antenna_z_m]])
    assert ground_path.length_m == pytest.approx(np.linalg.norm([65, 23, antenna_z_m + 5]))


def test_elevated_vehicle_has_line_of_sight_over_a_wall(road_factory, fcd_writer):
    wall = {"from_m": [-60, 3], "to_m": [0, 3], "height_m": 6, "elevation_m": 0}
    for z_m, expected in (0, False), (8, True):
        mobility = {"file": fcd_writer(CAR | {"z": z_m})}
        world = road_factory(mobility=mobility, unit=[RSU | {"elevation_m": 0}], wall=[wall])
        assert get_first_frame(world).line_of_sight[0, 0] == expected


def test_vehicle_below_the_rsu_base_has_no_ground_reflection(road_factory, fcd_writer):
    world = road_factory(mobility={"file": fcd_writer(CAR)}, unit=[RSU | {"elevation_m": 8}])
    assert [path.name for path in world.link_budget(0, 0, 0, 0).paths] == ["direct"]


def test_predicted_beam_follows_the_elevation(road_factory, chunk_collector, fcd_writer):
    world = road_factory(
        mobility={"file": fcd_writer(CAR | {"z": 25})},
        unit=[RSU | {"elevation_m": 0}],
        antenna={"rows": 8, "beam_rows": 16, "beams": 16},
        radio=NO_SHADOWING | {"reflections": []},
        gps={"error_m": 0},
        duration_s=0.04,
    )
    (chunk,) = chunk_collector(world)
    assert chunk.context[0, 0, -1] == chunk.levels_db[0, 0].argmax()


def test_placed_rsu_is_level_with_the_road(road_factory, fcd_writer):
    (rsu,) = road_factory(mobility={"file": fcd_writer(CAR | {"z": 520})}).scene.units
    assert (rsu.elevation_m, rsu.height_m) == (520, 5)


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        ("unit", RSU),
        ("wall", {"from_m": [-9, 30], "to_m": [9, 30]}),
        ("vehicle", {"x_m": 0, "y_m": 30}),
        ("event", {"kind": "truck-parks", "at_s": 1, "x_m": 0, "y_m": 30}),
    ],
)
def test_listed_object_near_elevated_traffic_requires_an_elevation(
    road_factory, fcd_writer, key, entry
):
    with pytest.raises(InputError, match=rf"{key} 1 has no elevation_m.*elevation_m = 520\.0"):
        road_factory(mobility={"file": fcd_writer(CAR | {"z": 520})}, **{key: [entry]})


@pytest.mark.parametrize(
    "polygon",
    [
        f'<poly type="building.roof" {KIOSK_SHAPE}/>',
        f'<poly type="building" {KIOSK_SHAPE}><param key="building" value="carport"/></poly>',
        f'<poly type="building.yes" {KIOSK_SHAPE}><param key="min_height" value="6"/></poly>',
        f'<poly type="building" {KIOSK_SHAPE}><param key="location" value="underground"/></poly>',
        f'<poly id="zone" fill="0" {ZONE_SHAPE}/>',
    ],
)
def test_polygon_without_walls_changes_nothing(road_factory, fcd_writer, polygon_writer, polygon):
    mobility = {"file": fcd_writer(CAR)}
    world = road_factory(mobility=mobility | {"buildings": polygon_writer(polygon)}, unit=[RSU])
    expected_budget = road_factory(mobility=mobility, unit=[RSU]).link_budget(0, 0, 0, 0)
    assert world.link_budget(0, 0, 0, 0) == expected_budget
    assert "no walls at street level" in " ".join(world.get_metadata().notes)


def test_building_near_a_distant_listed_rsu_blocks(road_factory, fcd_writer, polygon_writer):
    buildings = polygon_writer('<poly type="building" shape="-99,-250 0,-250 0,-240 -99,-240"/>')
    rsu = {"x_m": -50, "y_m": -300}
    world = road_factory(mobility={"file": fcd_writer(CAR), "buildings": buildings}, unit=[rsu])
    assert not get_first_frame(world).line_of_sight[0, 0]


@pytest.mark.parametrize(
    ("polygon", "offset_m", "message"),
    [
        (NORTH_BUILDING, 402_990, "traffic's area x 402.*coordinate systems"),
        ('<poly type="building" shape="11.5,48.1 11.501,48.1 11.501,48.101"/>', 0, "not in metres"),
        (f'<poly id="zone" {ZONE_SHAPE}/>', 0, "drives through polygon 'zone'"),
        (f'<poly id="hall" type="building" {ZONE_SHAPE}/>', 0, "100% of the traffic.*'hall'"),
    ],
)
def test_polygons_that_do_not_fit_the_traffic_are_rejected(
    road_factory, fcd_writer, polygon_writer, polygon, offset_m, message
):
    file = fcd_writer(CAR | {"x": offset_m})
    with pytest.raises(InputError, match=message):
        road_factory(mobility={"file": file, "buildings": polygon_writer(polygon)})
