import pytest
from numpy.testing import assert_allclose

from v2x_sim.errors import InputError
from v2x_sim.formats.buildings import read_buildings
from v2x_sim.formats.projection import LocalTangentPlane

TOWN_XML = """<additional>
<poly id="a" type="building.yes" shape="0,0 0,10 20,10 20,0 0,0"><param key="height" value="12 m"/></poly>
<poly id="pond" type="natural.water" shape="0,0 5,0 5,5"/>
<poly id="b" type="building" shape="100,0,3 110,0,3 110,9,3"><param key="building:levels" value="2"/></poly>
<poly id="fence" type="building" shape="0,0 9,9"/>
<poly id="c" type="building" shape="200,0 210,0 210,9"/>
<poi id="mast" x="1" y="1"><param key="height" value="99"/></poi>
</additional>"""  # noqa: E501
GEO_XML = (
    '<additional><poly geo="1" height="21.0" shape="10,60 10.001,60 10.001,60.001"/></additional>'
)


def test_buildings_are_read_with_heights_and_anticlockwise_outlines(write_file):
    result = read_buildings(write_file(TOWN_XML, "town.poly.xml"))
    assert [(building.id, building.height_m) for building in result.buildings] == [
        ("a", 12),
        ("b", 6),
        ("c", None),
    ]
    assert result.buildings[0].outline_m.tolist() == [[20, 0], [20, 10], [0, 10], [0, 0]]
    assert "natural.water" in result.notes[1]


@pytest.mark.parametrize(("text", "expected_m"), [("12,5", 12.5), ("50 ft", 15.24), ("tall", None)])
def test_height_parameter_is_converted_to_metres(write_file, text, expected_m):
    buildings = read_buildings(
        write_file(TOWN_XML.replace("12 m", text), "town.poly.xml")
    ).buildings
    assert buildings[0].height_m == pytest.approx(expected_m)


def test_building_parameter_overrides_the_polygon_type(write_file):
    shop = '<poly id="s" type="shop" shape="0,0 5,0 5,5"><param key="building" value="yes"/></poly>'
    buildings = read_buildings(
        write_file(TOWN_XML.replace("<poi", f"{shop}<poi"), "a.xml")
    ).buildings
    assert buildings[-1].id == "s"


def test_area_keeps_an_intersecting_building_with_no_corner_in_it(write_file):
    result = read_buildings(write_file(TOWN_XML, "town.poly.xml"), area=(5, -50, 6, 50))
    assert [building.id for building in result.buildings] == ["a"]


def test_degrees_are_projected_from_the_trajectory_origin(write_file):
    (building,) = read_buildings(
        write_file(GEO_XML, "geo.xml"), LocalTangentPlane(60, 10)
    ).buildings
    assert building.height_m == 21
    assert_allclose(building.outline_m, [[0, 0], [55.8, 0], [55.8, 111.412]], atol=0.01)


@pytest.mark.parametrize(
    ("text", "origin", "message"),
    [
        (GEO_XML, None, "in degrees and the trajectories are in metres"),
        (
            TOWN_XML,
            LocalTangentPlane(60, 10),
            "line 2.*in metres and the trajectories are in degrees",
        ),
        (TOWN_XML.replace("0,10 ", "0;10 "), None, "line 2.*not a shape"),
        (TOWN_XML.replace('"building', '"house'), None, "no <poly> of the type building.*house"),
    ],
)
def test_invalid_file_is_rejected(write_file, text, origin, message):
    with pytest.raises(InputError, match=message):
        read_buildings(write_file(text, "a.xml"), origin)
