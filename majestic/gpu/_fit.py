from majestic.gpu._record import Record


class Fit(Record):
    dtype: str
