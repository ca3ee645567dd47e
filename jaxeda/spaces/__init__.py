"""What a point is: to an algorithm, a `Space` in a `Context`; to a user, an `Encoding`."""

from jaxeda.spaces.base import Space
from jaxeda.spaces.categories import Categories, product_space
from jaxeda.spaces.context import Context
from jaxeda.spaces.encoding import Encoding
from jaxeda.spaces.interval import Interval
from jaxeda.spaces.permutation import Permutation
from jaxeda.spaces.plain_bits import Bits
from jaxeda.spaces.subset import Subset
