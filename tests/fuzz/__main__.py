"""Converts random models and reads damaged files, and counts what went wrong. It exits with 1 above the limits."""

import argparse
import secrets
import sys
from collections import Counter, defaultdict

from qtquant.process.worker import Worker
from tests.fuzz import micro
from tests.fuzz.capped import outcomes_of, run_capped
from tests.fuzz.conversions import EIGHT_BIT, FAULTS, Verdict, presets_for
from tests.fuzz.mutations import read_mutations

MOST_REFUSED, MOST_POOR = 0.01, 0.02
# TensorFlow never frees what it has traced.
_MODELS_A_WORKER = 40


def convert_models(seeds, presets, for_micro):
    outcomes = []
    with Worker() as worker:
        for number, seed in enumerate(seeds, 1):
            if for_micro:
                found = outcomes_of(worker, seed, ["int8"], micro.judge_seed)
            else:
                found = outcomes_of(worker, seed, presets_for(seed, presets))
            alike = defaultdict(list)
            for outcome in found:
                alike[outcome.verdict, outcome.detail].append(outcome.preset)
            for (verdict, detail), names in alike.items():
                if verdict is not Verdict.SOUND:
                    print(f"seed {seed}, {' '.join(names)}: {verdict.value}: {detail}", flush=True)
            outcomes += found
            if number % _MODELS_A_WORKER == 0:
                worker.close()
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--models", type=int, default=400)
    parser.add_argument("--presets", type=int, default=5, help="for each model")
    parser.add_argument("--mutations", type=int, default=30_000)
    parser.add_argument("--micro", action="store_true", help="convert with int8 for Micro, and run on that")
    options = parser.parse_args()
    print(f"From seed {options.first_seed}", flush=True)

    outcomes = convert_models(
        range(options.first_seed, options.first_seed + options.models), options.presets, options.micro
    )
    counts = Counter(outcome.verdict for outcome in outcomes)
    eight_bit = sum(outcome.preset in EIGHT_BIT for outcome in outcomes)
    print(f"{len(outcomes)} conversions, {eight_bit} of them at 8 bits")
    for verdict in Verdict:
        print(f"{counts[verdict]:6} {verdict.value}")

    refused = 0
    for batch in range(options.mutations // 1000):
        with Worker() as worker:
            refused += run_capped(worker, read_mutations, options.first_seed + batch, 1000)
    print(f"{options.mutations // 1000 * 1000} damaged files, {refused} refused, and the rest read")

    too_many = counts[Verdict.REFUSED] > MOST_REFUSED * len(outcomes) or counts[Verdict.POOR] > MOST_POOR * eight_bit
    sys.exit(too_many or any(counts[verdict] for verdict in FAULTS))


main()
