from mlagents_mcp.inside.plugin.adapting.sensors import Sensor, match


def test_stacking_the_agents_own_sensor_does_not_swap_it_with_a_component():
    component = Sensor("VectorSensor", (3,))
    old = [component, Sensor("VectorSensor_size3", (3,))]
    new = [Sensor("StackingSensor_size2_VectorSensor_size3", (6,)), component]  # Unity sorts them by name
    assert match(old, new, None).vectors.sources == [None, None, None, 3, 4, 5, 0, 1, 2]
