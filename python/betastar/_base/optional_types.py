"""Types of optional packages, for annotations. As aliases, they let a signature be read without those packages."""

lazy import matplotlib.axes
lazy import matplotlib.figure
lazy import pandas

type Axes = matplotlib.axes.Axes
type DataFrame = pandas.DataFrame
type Figure = matplotlib.figure.Figure
