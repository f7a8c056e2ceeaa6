"""Reads a report's markup as its reader sees it."""

import re
from xml.etree import ElementTree

import numpy as np


def main_of(page):
    return ElementTree.fromstring(re.search("<main>.*</main>", page, re.S)[0])


def text_of(element):
    return " ".join(" ".join(element.itertext()).split())


def section(main, heading):
    return next(text for text in map(text_of, main.iter("section")) if text.startswith(heading))


def rows(main, table):
    found = main.findall(f".//table[@class='{table}']/tbody/tr")
    return [list(map(text_of, row)) for row in found]


def curve(main, name):
    """Returns the values of a plot's line, read off its axis."""
    svg = main.find(f".//g[@class='{name}']/..")
    values = [float(label.text) for label in svg.findall("text[@text-anchor='end']")]
    rules = (
        re.fullmatch(r"M\S+ (\S+)H.*", rule.get("d")) for rule in svg.findall("*[@class='rule']")
    )
    scale = np.polyfit([float(rule[1]) for rule in rules if rule], values, 1)
    path = svg.find(f"g[@class='{name}']/path[@class='line']").get("d")
    return np.polyval(scale, [float(y) for y in re.findall(r" ([\d.]+)", path)])


def plotted(main, name):
    """Returns the lowest and the highest value of a plot's line."""
    values = curve(main, name)
    return values.min(), values.max()
