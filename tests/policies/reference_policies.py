"""Reference implementations of the classic policies, written directly from their definitions.

A history is a list of (slot, arm, reward). The symbols n, m, v and t are those of docs/policies.md.
"""

from math import inf, log, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr


def compute_arm_statistics(history, current_slot, arm_count, discount=1.0, window=inf):
    """Return each arm's (pulls, mean, variance) at the start of `current_slot`."""
    statistics = []
    for arm in range(arm_count):
        samples = [
            (slot, reward)
            for slot, played_arm, reward in history
            if played_arm == arm and slot >= current_slot - window
        ]
        weights = np.array([discount ** (current_slot - 1 - slot) for slot, _ in samples])
        rewards = np.array([reward for _, reward in samples])
        mean = np.average(rewards, weights=weights) if samples else 0.0
        variance = np.average((rewards - mean) ** 2, weights=weights) if samples else 0.0
        statistics.append((weights.sum(), mean, variance))
    return statistics


def compute_scores(index_function, history, current_slot, arm_count, **memory):
    """Return `index_function(n, m, v, t)` for each arm, or infinity for an untried arm."""
    statistics = compute_arm_statistics(history, current_slot, arm_count, **memory)
    t = sum(n for n, _, _ in statistics)
    return np.array([index_function(n, m, v, t) if n else inf for n, m, v in statistics])


def ln(t):
    return log(max(t, 1))


def compute_kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def solve_kl_bound(mean, max_divergence):
    """Return the largest q with kl(mean, q) ≤ max_divergence."""
    max_q = 1 - 1e-15
    if mean >= max_q or compute_kl(mean, max_q) <= max_divergence:
        return 1.0
    if max_divergence == 0:
        return mean
    return brentq(lambda q: compute_kl(mean, q) - max_divergence, mean, max_q, xtol=1e-14)


def make_index_functions(arm_count, horizon):
    """Map each specification, "name key=value", to its index as a function of (n, m, v, t)."""
    return {
        "ucb c=0.4": lambda n, m, v, t: m + 0.4 * sqrt(ln(t) / n),
        "ucb": lambda n, m, v, t: m + sqrt(ln(t) / (2 * n)),
        "ucb-delta": lambda n, m, v, t: m + sqrt(2 * log(horizon**2) / n),
        "ucb-delta delta=0.3": lambda n, m, v, t: m + sqrt(2 * log(1 / 0.3) / n),
        "ao-ucb": lambda n, m, v, t: m + sqrt(2 * log(1 + t * ln(t) ** 2) / n),
        "moss c=2": lambda n, m, v, t: m + 2 * sqrt(max(0, log(horizon / (arm_count * n))) / n),
        "moss anytime=true": lambda n, m, v, t: m + sqrt(max(0, log(t / (arm_count * n))) / n),
        "kl-ucb": lambda n, m, v, t: solve_kl_bound(m, ln(t) / n),
        "kl-ucb c=3": lambda n, m, v, t: solve_kl_bound(m, (ln(t) + 3 * ln(ln(t))) / n),
        "ucb-v c=0.1": lambda n, m, v, t: m + sqrt(2.4 * v * ln(t) / n) + 0.36 * ln(t) / n,
        "ucb-tuned": lambda n, m, v, t: m + sqrt(ln(t) / n * min(1 / 4, v + sqrt(2 * ln(t) / n))),
    }


def has_monitor_alarm(rewards, span, threshold):
    window = rewards[-span:]
    difference = sum(window[span // 2 :]) - sum(window[: span // 2])
    return len(rewards) >= span and abs(difference) > threshold


def has_cusum_alarm(rewards, warmup, drift, threshold, uses_running_mean=False):
    upper_statistic = lower_statistic = 0
    for index in range(warmup, len(rewards)):
        mean = np.mean(rewards[: index + 1] if uses_running_mean else rewards[:warmup])
        upper_statistic = max(0, upper_statistic + rewards[index] - mean - drift)
        lower_statistic = max(0, lower_statistic + mean - rewards[index] - drift)
    return max(upper_statistic, lower_statistic) >= threshold


def has_glr_alarm(rewards, delta, divergence=compute_kl):
    reward_count, sums = len(rewards), np.cumsum(rewards)
    mean = sums[-1] / reward_count
    left_counts = np.arange(1, reward_count)
    right_counts = reward_count - left_counts
    left_means = sums[:-1] / left_counts
    right_means = np.clip((sums[-1] - sums[:-1]) / right_counts, min(rewards), max(rewards))
    left_terms = left_counts * divergence(left_means, mean)
    right_terms = right_counts * divergence(right_means, mean)
    threshold = log(3 * reward_count**1.5 / delta)
    return reward_count > 1 and (left_terms + right_terms).max() >= threshold
