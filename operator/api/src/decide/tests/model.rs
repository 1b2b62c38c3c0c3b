//! Random histories, checked after each step against a model too simple to be wrong.
//!
//! Three Capabilities are approved by three people under a changing policy. `rival` claims the tool
//! name of `create`. Now and then the ledger is compacted, which the model knows nothing of.

use std::collections::{BTreeMap, BTreeSet};

use countersign_contract::{Digest, FrozenPackage};
use kube::ResourceExt;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::world::{World, shop};
use crate::resources::{Action, Approval, Block, Capability, Installation, Product};
use crate::{Memo, Outcome, decide};

const ARGUMENTS: [&str; 2] = ["item", "sku"];
const WORDINGS: [&str; 2] = ["Orders.", "Reworded."];
const PEOPLE: [&str; 3] = ["alice", "dave", "erin"];
/// Each with its tool's name.
const CAPABILITIES: [(&str, &str); 3] =
    [("create", "create"), ("rival", "create"), ("other", "other")];

#[derive(Clone, Debug)]
enum Step {
    Describe {
        argument: usize,
        wording: usize,
    },
    SetPolicy {
        quorum: usize,
        excluded: Option<&'static str>,
    },
    Approve {
        user: &'static str,
        capability: &'static str,
    },
    /// An Approval that is deleted before any reconcile sees it.
    ApproveBriefly {
        user: &'static str,
        capability: &'static str,
    },
    Delete(Index),
    /// Puts back an Approval that was deleted, with its stamp.
    Replay(Index),
    ToggleBlock(&'static str),
    Publish(&'static str),
    /// Leaves out the records whose bit is set, as when labelling has got part of the way.
    Compact(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let capability = || select(CAPABILITIES.map(|(name, _)| name).to_vec());
    let person = || select(PEOPLE.to_vec());
    prop_oneof![
        2 => (0..2usize, 0..2usize).prop_map(|(argument, wording)| Step::Describe { argument, wording }),
        2 => (1..3usize, prop::option::of(person())).prop_map(|(quorum, excluded)| Step::SetPolicy { quorum, excluded }),
        7 => (person(), capability()).prop_map(|(user, capability)| Step::Approve { user, capability }),
        2 => (person(), capability()).prop_map(|(user, capability)| Step::ApproveBriefly { user, capability }),
        4 => any::<Index>().prop_map(Step::Delete),
        2 => any::<Index>().prop_map(Step::Replay),
        1 => capability().prop_map(Step::ToggleBlock),
        2 => capability().prop_map(Step::Publish),
        2 => any::<u64>().prop_map(Step::Compact),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Waiting,
    InForce,
    Over,
}

struct Proposed {
    name: String,
    user: &'static str,
    capability: &'static str,
    /// The argument and the wording that it approves.
    of: (usize, usize),
    state: State,
}

#[derive(Default)]
struct Model {
    described: (usize, usize),
    quorum: usize,
    excluded: Option<&'static str>,
    /// `create` is approved under its name before `rival` is selected, or else neither ever is.
    holder: Option<&'static str>,
    present: Vec<Proposed>,
    deleted: Vec<Approval>,
    blocked: BTreeSet<&'static str>,
    /// How many approvals, revocations and withdrawals the history must hold.
    history: [usize; 3],
    ever_approved: BTreeSet<&'static str>,
    frozen: BTreeMap<String, Digest>,
}

impl Model {
    fn take(&mut self, step: Step, number: usize, world: &mut World) {
        match step {
            Step::Describe { argument, wording } => {
                self.described = (argument, wording);
                for drifted in self
                    .present
                    .iter_mut()
                    .filter(|it| it.state == State::InForce && it.of.0 != argument)
                {
                    drifted.state = State::Over;
                    self.history[1] += 1;
                }
                world.describe(shop(ARGUMENTS[argument], WORDINGS[wording]));
            }
            Step::SetPolicy { quorum, excluded } => {
                (self.quorum, self.excluded) = (quorum, excluded);
                let users: Vec<_> =
                    PEOPLE.into_iter().filter(|user| Some(*user) != excluded).collect();
                world.apply::<Product>(
                    "admin",
                    "shop",
                    json!({"approval": {"write": {"users": users, "quorum": quorum}}}),
                );
            }
            Step::Approve { user, capability } => self.propose(user, capability, number, world),
            Step::ApproveBriefly { user, capability } => {
                self.propose(user, capability, number, world);
                self.grant();
                self.delete(self.present.len() - 1, world);
            }
            Step::Delete(index) if !self.present.is_empty() => {
                self.delete(index.index(self.present.len()), world)
            }
            Step::Replay(index) if !self.deleted.is_empty() => {
                let approval = self.deleted.remove(index.index(self.deleted.len()));
                let name = approval.name_any();
                self.present.push(Proposed {
                    name,
                    user: "",
                    capability: "",
                    of: (0, 0),
                    state: State::Over,
                });
                world.put(approval);
            }
            Step::ToggleBlock(name) if self.blocked.remove(name) => {
                drop(world.delete::<Block>("alice", name))
            }
            Step::ToggleBlock(name) => {
                self.blocked.insert(name);
                world.apply::<Block>("alice", name, json!({"tool": name, "reason": "an incident"}));
            }
            Step::Publish(capability) => {
                drop(world.publish(&format!("1.0.{number}"), &[capability]))
            }
            Step::Compact(mask) => world.compact(|index| mask >> (index % 64) & 1 == 1),
            Step::Delete(_) | Step::Replay(_) => {}
        }
        self.grant();
    }

    fn propose(
        &mut self,
        user: &'static str,
        capability: &'static str,
        number: usize,
        world: &mut World,
    ) {
        let spec = json!({"capability": capability, "fingerprint": world.fingerprint(capability)});
        let name = world.apply::<Approval>(user, &format!("approval-{number}"), spec).name_any();
        self.present.push(Proposed {
            name,
            user,
            capability,
            of: self.described,
            state: State::Waiting,
        });
    }

    fn delete(&mut self, index: usize, world: &mut World) {
        let proposed = self.present.remove(index);
        self.history[2] += usize::from(proposed.state == State::InForce);
        self.deleted.push(world.delete("admin", &proposed.name));
    }

    fn grant(&mut self) {
        for proposed in &mut self.present {
            let has_its_name =
                proposed.capability == "other" || self.holder == Some(proposed.capability);
            if proposed.state == State::Waiting
                && has_its_name
                && proposed.of == self.described
                && Some(proposed.user) != self.excluded
            {
                proposed.state = State::InForce;
                self.history[0] += 1;
                self.ever_approved.insert(proposed.capability);
            }
        }
    }

    /// The wordings of a Capability that have a quorum.
    fn approved(&self, capability: &str) -> Vec<&str> {
        let has_quorum = |wording: &usize| {
            let counted = self.present.iter().filter(|it| {
                (it.capability, it.state, it.of.1) == (capability, State::InForce, *wording)
                    && Some(it.user) != self.excluded
            });
            BTreeSet::from_iter(counted.map(|it| it.user)).len() >= self.quorum
        };
        (0..WORDINGS.len()).filter(has_quorum).map(|wording| WORDINGS[wording]).collect()
    }

    fn check(&mut self, world: &mut World) {
        let outcome = world.reconcile();
        for (name, _) in CAPABILITIES {
            let condition = &outcome.capabilities[name].condition;
            assert_eq!(
                condition.is_ready(),
                !self.approved(name).is_empty(),
                "{name}: {condition}"
            );
        }
        let recorded =
            [Action::Approval, Action::Revocation, Action::Withdrawal].map(|it| world.count(it));
        assert_eq!(recorded, self.history, "approvals, revocations and withdrawals");
        for (capability, tool) in
            CAPABILITIES.into_iter().filter(|(name, _)| self.ever_approved.contains(name))
        {
            let denied = &outcome.installations["acme"].restrictions.denied;
            assert_eq!(
                denied.contains(tool),
                self.blocked.contains(capability) || self.blocked.contains(tool)
            );
        }
        self.check_packages(&outcome);

        // A new leader, with nothing but the stored objects, agrees and has nothing to add.
        let afresh = decide(&world.state, &mut Memo::default());
        assert!(afresh.ledger.unstored().is_empty());
        // So does one that reads every record, and no checkpoint.
        let whole = decide(&world.uncompacted(), &mut Memo::default());
        assert!(whole.ledger.unstored().is_empty());
        for (name, _) in CAPABILITIES {
            let reasons = [&afresh, &whole].map(|it| it.capabilities[name].condition.reason);
            assert_eq!(reasons, [outcome.capabilities[name].condition.reason; 2]);
        }
    }

    fn check_packages(&mut self, outcome: &Outcome) {
        for (name, publication) in &outcome.packages {
            let approved = self.approved(&publication.package.spec.capabilities[0]);
            let digest = publication.frozen.as_ref().map(|frozen| &frozen.digest);
            match (self.frozen.get(name), digest) {
                (Some(first), _) => assert_eq!(digest, Some(first)),
                (None, None) => assert!(approved.is_empty()),
                (None, Some(digest)) => {
                    let package: FrozenPackage = outcome.archives.read(digest).unwrap();
                    let shipped = &package.tools[0];
                    assert!(shipped.input_schema.as_str().contains(ARGUMENTS[self.described.0]));
                    assert!(approved.contains(&shipped.description.as_str()));
                    self.frozen.insert(name.clone(), digest.clone());
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_history_is_true_and_only_what_is_approved_freezes(
        has_a_head_start in prop::bool::weighted(0.75),
        steps in prop::collection::vec(step(), 1..30),
    ) {
        let (mut world, mut model) = (World::new(json!({})), Model { quorum: 1, ..Model::default() });
        world.apply::<Installation>("carol", "acme", json!({"package": "v0.0.0"}));
        for (name, tool) in CAPABILITIES {
            world.apply::<Capability>("bob", name, json!({"source": "api", "operation": "create", "toolName": tool}));
            if name == "create" && has_a_head_start {
                model.holder = Some(name);
                model.take(Step::Approve { user: "alice", capability: name }, 100, &mut world);
                world.reconcile();
            }
        }
        for (number, step) in steps.into_iter().enumerate() {
            model.take(step, number, &mut world);
            model.check(&mut world);
        }
    }
}
