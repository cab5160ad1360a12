"""Generated tables in which just one thing carries the label. The edges' ends are drawn without regard to it."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


def _random_edges(count, degree, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    edges = pd.DataFrame(
        {"source": np.arange(count).repeat(degree), "target": random.integers(count, size=count * degree)}
    )
    nodes = pd.DataFrame({"id": range(count), "noise": random.normal(size=count).round(3), "label": labels})
    return random, labels, edges, nodes


def by_weight(count=1200, seed=0):
    random, labels, edges, nodes = _random_edges(count, 6, seed)
    return edges.assign(amount=random.lognormal(3 + 2 * labels[edges.source], 0.7).round(2)), nodes


def by_time(count=1200, seed=0):
    random, labels, edges, nodes = _random_edges(count, 6, seed)
    days = random.uniform(0, 200, len(edges)) + 160 * labels[edges.source]
    return edges.assign(sent=(START + pd.to_timedelta(days, "D")).floor("s")), nodes


def by_category(count=1200, seed=0):
    random, labels, edges, nodes = _random_edges(count, 8, seed)
    is_unusual = random.random(len(edges)) < 0.03  # Or else any wire at all would be a copy of the label.
    usual = np.array(["card", "wire"])[labels[edges.source] ^ is_unusual]
    return edges.assign(channel=np.where(random.random(len(edges)) < 0.7, usual, "cash")), nodes


def by_direction(count=1200, seed=0):
    """An edge between the classes runs from 1 to 0, and one within a class either way."""
    random, labels, edges, nodes = _random_edges(count, 8, seed)
    ends = edges.to_numpy().copy()
    first, second = labels[ends].T
    turned = np.where(first == second, random.random(len(ends)) < 0.5, first < second)
    ends[turned] = ends[turned, ::-1]
    return pd.DataFrame(ends, columns=edges.columns), nodes


def by_repeats(count=1200, seed=0):
    _, labels, edges, nodes = _random_edges(count, 6, seed)
    return edges.loc[edges.index.repeat(1 + 2 * labels[edges.source])], nodes


def by_heaviest_neighbour(count=2000, seed=0):
    """The label is the colour of the one node that was paid most. No aggregate tells it: attention must."""
    random, _, edges, nodes = _random_edges(count, 5, seed)
    colours, heavy = random.integers(2, size=count), edges.index % 5 == 0
    edges["amount"] = (random.uniform(1, 10, len(edges)) + 20 * heavy).round(2)
    return edges, nodes.assign(colour=np.array(["red", "blue"])[colours], label=colours[edges.target[heavy]])


def payments(count=300, seed=0):
    """Accounts open from 2020 to 2023, and pay each other once both are open."""
    random, labels, edges, nodes = _random_edges(count, 6, seed)
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1400, size=count), "D")
    earliest = np.maximum(opened[edges.source], opened[edges.target])
    edges["amount"] = random.lognormal(3 + labels[edges.source]).round(2)
    edges["channel"] = random.choice(["card", "wire", "cash"], len(edges))
    edges["booked"] = earliest + pd.to_timedelta(random.integers(300, size=len(edges)), "D")
    words = np.array(["fast", "cheap", "loan", "crypto", "garden", "books", "family", "travel", "music", "paint"])
    about = [" ".join(random.choice(words, 6)) for _ in range(count)]
    born = opened - pd.to_timedelta(random.integers(7000, 20000, count), "D")
    return edges, nodes.assign(opened=opened, born=born, about=about)


def ratings(users=400, films=60, seed=0):
    """(ratings, users, films). Both kinds count from 0, and users mostly rate the films of their own taste."""
    random = np.random.default_rng(seed)
    taste, user = random.integers(3, size=users), np.arange(users).repeat(8)
    genre = np.where(random.random(len(user)) < 0.8, taste[user], random.integers(3, size=len(user)))
    film = 3 * random.integers(films // 3, size=len(user)) + genre
    edges = pd.DataFrame({"userId": user, "movieId": film, "rating": random.integers(1, 6, len(user))})
    people = pd.DataFrame({"userId": range(users), "age": random.integers(18, 80, users), "taste": taste})
    movies = pd.DataFrame(
        {"movieId": range(films), "genre": np.array(["drama", "comedy", "war"])[np.arange(films) % 3]}
    )
    return edges.drop_duplicates(["userId", "movieId"]), people, movies


def prices(count=1000, seed=0):
    """Heavy-tailed, and set by a house's own size and by its street, which only its neighbours' prices tell."""
    random = np.random.default_rng(seed)
    street, size = np.arange(count) // 25, random.normal(size=count).round(2)
    source = np.arange(count).repeat(4)
    edges = pd.DataFrame({"source": source, "target": 25 * street[source] + random.integers(25, size=len(source))})
    price = np.exp(12 + 0.5 * size + random.normal(0, 0.7, count)[street] + random.normal(0, 0.05, count))
    return edges, pd.DataFrame({"id": range(count), "size": size, "price": price.round()})
