//! Property tests of cycles and schedules, on random graphs.

use parking_lot::Mutex;

use super::{Earlier, Edge, Graph, Node, NodeId, Outcome, Schedule};

/// A graph with no cycle, whose items are the ids of their nodes.
fn random_graph(random: &mut fastrand::Rng) -> Graph<NodeId> {
    let mut graph = Graph::default();
    for id in NodeId::up_to(random.usize(2..14)) {
        graph.add(match random.u8(..8) {
            0 => Node::Gate,
            1 | 2 => Node::Junction,
            _ => Node::Item(id),
        });
    }
    let mut ranked: Vec<_> = graph.ids().collect();
    random.shuffle(&mut ranked);
    for (rank, &earlier) in ranked.iter().enumerate() {
        for &later in &ranked[rank + 1..] {
            if random.u8(..5) == 0 {
                graph.add_edge(earlier, later);
            }
        }
    }
    graph
}

#[test]
fn an_edge_is_added_exactly_if_it_closes_no_cycle() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..300 {
        let mut graph = random_graph(&mut random);
        let mut any_node = || NodeId::new(random.usize(..graph.len()));
        let edges: Vec<_> = (0..6).map(|_| Edge { earlier: any_node(), later: any_node() }).collect();
        let mut expected = graph.clone();
        for (edge, was_added) in edges.iter().zip(graph.add_edges_unless_circular(&edges)) {
            let mut attempt = expected.clone();
            attempt.add_edge(edge.earlier, edge.later);
            match attempt.find_cycle() {
                None => expected = attempt,
                Some(cycle) => {
                    let next_ones = cycle.0.iter().cycle().skip(1);
                    assert!(cycle.0.iter().zip(next_ones).all(|(&item, &next)| attempt.leads_to(next, item)));
                    assert!(!was_added);
                    refused += 1;
                }
            }
        }
        assert_eq!(Vec::from_iter(graph.edges()), Vec::from_iter(expected.edges()));
    }
    assert!(refused > 100, "only {refused} edges closed a cycle");
}

#[test]
fn each_item_runs_once_after_all_that_it_waits_for_and_hears_of_their_failures() {
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..300 {
        let mut graph = random_graph(&mut random);
        let is_selected: Vec<_> = graph.ids().map(|_| random.u8(..4) > 0).collect();
        let fails: Vec<_> = graph.ids().map(|_| random.u8(..5) == 0).collect();
        let mut schedule = Schedule::new(graph.clone(), |&item| is_selected[item]).unwrap();
        if round % 2 == 1 {
            schedule = schedule.reversed();
            graph = graph.reversed();
        }
        let items = schedule.items();
        let done = Mutex::new(Vec::new());
        schedule.run(3, |position, earlier| {
            done.lock().push((items[position], earlier));
            if fails[items[position]] { Outcome::Failed } else { Outcome::Passed }
        });
        let done = done.into_inner();
        assert_eq!(done.len(), graph.ids().filter(|&id| graph.item(id).is_some() && is_selected[id]).count());
        for (index, &(item, earlier)) in done.iter().enumerate() {
            assert!(done[index..].iter().all(|&(later, _)| !graph.leads_to(later, item)));
            let after_failure = graph.reachable_from(items.iter().copied().filter(|&it| fails[it]));
            let closed_gates = graph.ids().filter(|&node| graph.is_gate(node) && after_failure[node]);
            let expected = if graph.reachable_from(closed_gates)[item] {
                Earlier::WaveFailed
            } else if after_failure[item] {
                Earlier::Failed
            } else {
                Earlier::Succeeded
            };
            assert_eq!(earlier, expected);
        }
        let steps = schedule.steps();
        for position in schedule.positions() {
            for earlier in schedule.earlier_than(&[position]) {
                assert!(earlier < position && graph.leads_to(items[earlier], items[position]));
                assert!(steps[earlier].depth < steps[position].depth);
            }
        }
    }
}
