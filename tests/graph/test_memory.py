from qtquant.graph.expand import expand
from qtquant.graph.memory import peak_activation_bytes
from tests.nets import Net
from tests.operator_cases import add_lstm


def test_peak_memory_counts_what_is_alive_at_once():
    net = Net()
    x = net.input(1, 100)
    model = net.model(net.op("ADD", x, net.dense(net.dense(x, 300), 100, name="back")))
    assert peak_activation_bytes(model.main) == 4 * (100 + 300 + 100)


def test_an_lstms_state_counts_once_although_its_reset_writes_it():
    net = Net()
    graph = expand(net.model(add_lstm(net, net.input(1, 7, 4), units=6)).main)
    assert peak_activation_bytes(graph) == 4 * (7 * 4 + 7 * 6 + 2 * 6)
