"""Catalogs for a simulated world. A category is a taste group, and neighbouring categories share fans."""

import numpy as np
import pyarrow as pa

from tastemaker.data.simulate.world import World

_PRODUCTS = {
    "Coffee": "espresso cups, burr grinder, moka pot, milk frother, pour-over kettle",
    "Baking": "loaf tin, rolling pin, proofing basket, cake stand, piping set",
    "Gardening": "trowel, watering can, pruning shears, seed tray, planter",
    "Camping": "tent, sleeping bag, camp stove, lantern, hammock",
    "Cycling": "bike helmet, pannier, tyre pump, saddle, bike lock",
    "Running": "trail shoes, running vest, race socks, hydration belt, pace watch",
    "Yoga": "yoga mat, cork block, bolster, stretch strap, meditation cushion",
    "Painting": "easel, brush set, watercolours, sketchbook, palette",
    "Photography": "tripod, camera bag, lens filter, flash, photo album",
    "Audio": "headphones, turntable, speaker, microphone, amplifier",
    "Board games": "chess set, dice tower, card sleeves, jigsaw, dominoes",
    "Pets": "dog lead, cat tree, pet bed, feeding bowl, chew toy",
}
_STYLES = "Classic, Compact, Deluxe, Everyday, Handmade, Lightweight, Premium, Vintage"

_STREAMS = {
    "Speedruns": "record attempts, glitch hunting, any% races, route practice",
    "Shooters": "ranked duels, aim training, squad matches, sniper school",
    "Strategy": "empire building, ladder games, build orders, tower defence",
    "Chess": "blitz arena, endgame lessons, opening prep, puzzle rush",
    "Coding": "game jam, bug hunting, compiler hacking, code review",
    "Drawing": "sketch club, pixel art, comic inking, portrait requests",
    "Music": "piano requests, beat making, guitar jam, jazz session",
    "Dance": "salsa class, street dance, ballet barre, dance battles",
    "Fitness": "kettlebell hour, spin class, mobility drills, boxing rounds",
    "Outdoors": "river fishing, summit hike, bird watching, bushcraft",
    "Travel": "city walks, market tours, train journeys, road trip",
    "Cooking": "noodle kitchen, bread baking, barbecue pit, dumpling making",
}
_MOODS = "Late-night, Morning, Weekend, Cosy, Hardcore, Daily, Beginners', Marathon"


def products(world: World) -> pa.Table:
    """id, title, category and price."""
    prices = np.ceil(np.random.default_rng([world.seed, 5]).lognormal(3, 0.7, world.items)) - 0.01
    return _catalog(world, _PRODUCTS, _STYLES).append_column("price", pa.array(prices.round(2)))


def streamers(world: World) -> pa.Table:
    """id, title and category. A streamer goes by the name of their channel."""
    return _catalog(world, _STREAMS, _MOODS)


def _catalog(world: World, subjects: dict[str, str], styles: str) -> pa.Table:
    names = [
        (category, [f"{style} {subject}" for style in styles.split(", ") for subject in listed.split(", ")])
        for category, listed in subjects.items()
    ]
    used = [0] * len(names)
    titles, categories = [], []
    for group in world.item_groups.tolist():
        lap, at = divmod(group, len(names))
        category, choices = names[at]
        edition, choice = divmod(used[at], len(choices))
        used[at] += 1
        titles.append(_numbered(choices[choice], edition))
        categories.append(_numbered(category, lap))
    return pa.table({"id": world.item_ids(np.arange(world.items)), "title": titles, "category": categories})


def _numbered(name: str, earlier: int) -> str:
    return f"{name} {earlier + 1}" if earlier else name
