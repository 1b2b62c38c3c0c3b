//! Random histories, checked after each step against a model too simple to be wrong.

use std::collections::BTreeMap;

use countersign_contract::{Digest, FrozenPackage};
use kube::ResourceExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{World, shop};
use crate::resources::Approval;
use crate::{Memo, decide};

const ARGUMENTS: [&str; 2] = ["item", "sku"];
const WORDINGS: [&str; 2] = ["Orders.", "Reworded."];

#[derive(Clone, Debug)]
enum Step {
    Describe {
        argument: usize,
        wording: usize,
    },
    Approve,
    Withdraw(prop::sample::Index),
    /// Puts back an Approval that was withdrawn, with its stamp.
    Replay(prop::sample::Index),
    Publish,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (0..2usize, 0..2usize).prop_map(|(argument, wording)| Step::Describe { argument, wording }),
        Just(Step::Approve),
        any::<prop::sample::Index>().prop_map(Step::Withdraw),
        any::<prop::sample::Index>().prop_map(Step::Replay),
        Just(Step::Publish),
    ]
}

#[derive(Default)]
struct Model {
    argument: usize,
    wording: usize,
    /// The approvals that stand, with the wording that each approved.
    evaluation: Vec<(String, usize)>,
    withdrawn: Vec<Approval>,
    frozen: BTreeMap<String, Digest>,
}

impl Model {
    fn take(&mut self, step: Step, number: usize, world: &mut World) {
        match step {
            Step::Describe { argument, wording } => {
                self.evaluation.retain(|_| argument == self.argument);
                (self.argument, self.wording) = (argument, wording);
                world.describe(shop(ARGUMENTS[argument], WORDINGS[wording]));
            }
            Step::Approve => {
                self.evaluation.push((world.approve("alice", "create").name_any(), self.wording))
            }
            Step::Withdraw(index) if !self.evaluation.is_empty() => {
                let (name, _) = self.evaluation.remove(index.index(self.evaluation.len()));
                self.withdrawn.push(world.delete("alice", &name));
            }
            Step::Replay(index) if !self.withdrawn.is_empty() => {
                world.put(index.get(&self.withdrawn).clone())
            }
            Step::Publish => drop(world.publish(&format!("1.0.{number}"), &["create"])),
            Step::Withdraw(_) | Step::Replay(_) => {}
        }
    }

    fn check(&mut self, world: &mut World) {
        let outcome = world.reconcile();
        assert_eq!(
            outcome.capabilities["create"].condition.is_ready(),
            !self.evaluation.is_empty()
        );
        for (name, publication) in &outcome.packages {
            let digest = publication.frozen.as_ref().map(|frozen| &frozen.digest);
            match (self.frozen.get(name), digest) {
                (Some(first), _) => assert_eq!(digest, Some(first)),
                (None, None) => assert!(self.evaluation.is_empty()),
                (None, Some(digest)) => {
                    let package: FrozenPackage = outcome.archives.read(digest).unwrap();
                    let shipped = &package.tools[0];
                    assert!(shipped.input_schema.as_str().contains(ARGUMENTS[self.argument]));
                    assert!(
                        self.evaluation
                            .iter()
                            .any(|(_, wording)| shipped.description == WORDINGS[*wording])
                    );
                    self.frozen.insert(name.clone(), digest.clone());
                }
            }
        }
        // A new leader, with nothing but the stored objects, agrees and has nothing to add.
        let afresh = decide(&world.state, &mut Memo::default());
        assert_eq!(
            afresh.capabilities["create"].condition,
            outcome.capabilities["create"].condition
        );
        assert!(afresh.ledger.unstored().is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn only_what_stands_approved_freezes_and_nothing_frozen_changes(steps in prop::collection::vec(step(), 1..20)) {
        let (mut world, mut model) = (World::new(serde_json::json!({})), Model::default());
        world.select("create");
        for (number, step) in steps.into_iter().enumerate() {
            model.take(step, number, &mut world);
            model.check(&mut world);
        }
    }
}
