"""What a change would do to the files, as pip and uv do it."""

from support.facts import environment, nvidia

from flavorman._packages.plan.proposal import Arrival, Proposal, inventory_after

OLD, NEW = nvidia("nvidia-nccl-cu12", 12), nvidia("nvidia-nccl-cu13", 13)


def states(inventory):
    return {each.name: each.binaries[0].state for each in inventory}


def test_the_later_of_two_owners_has_the_file():
    assert states(environment(OLD, NEW)) == {OLD.name: "overwritten", NEW.name: "whole"}


def test_removing_one_owner_takes_the_file_from_both_until_the_other_is_installed_again():
    proposal = Proposal().removing(NEW.name)
    assert states(inventory_after(environment(NEW, OLD), proposal)) == {OLD.name: "gone"}
    assert states(inventory_after(environment(NEW, OLD), proposal.reinstalling(OLD))) == {OLD.name: "whole"}


def test_a_dependency_that_is_there_is_not_repaired():
    damaged = environment(OLD, NEW, without=[NEW.name])
    assert states(inventory_after(damaged, Proposal().installing("torch", [Arrival(OLD, "")]))) == {OLD.name: "gone"}
    assert states(inventory_after(damaged, Proposal().installing("torch", [Arrival(OLD, ">99")]))) == {
        OLD.name: "whole"
    }


def test_what_an_install_brings_is_removed_after_it():
    proposal = Proposal().installing("xgboost", [Arrival(OLD)]).removing(OLD.name).removing(NEW.name)
    assert (proposal.change.uninstall, proposal.change.evict) == ((NEW.name,), (OLD.name,))
    assert not proposal.may_remove("xgboost") and not proposal.may_remove(OLD.name)
