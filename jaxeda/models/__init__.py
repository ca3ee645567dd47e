"""Probabilistic models of bits, categories and permutations, alone or inside `jaxeda.EDA`."""

from jaxeda.models.base import Model as Model
from jaxeda.models.bayesian_network import (
    BayesianNetwork as BayesianNetwork,
    BayesianNetworkParams as BayesianNetworkParams,
)
from jaxeda.models.categorical import CategoricalParams as CategoricalParams
from jaxeda.models.decision_trees import (
    DecisionTrees as DecisionTrees,
    DecisionTreesParams as DecisionTreesParams,
)
from jaxeda.models.factorized import Factorized as Factorized, FactorizedParams as FactorizedParams
from jaxeda.models.histograms import Histograms as Histograms, HistogramsParams as HistogramsParams
from jaxeda.models.incremental import Incremental as Incremental
from jaxeda.models.independent import (
    Independent as Independent,
    IndependentParams as IndependentParams,
)
from jaxeda.models.inference.junction_tree import JunctionTree as JunctionTree
from jaxeda.models.inference.messages import pass_messages as pass_messages, tree_ipf as tree_ipf
from jaxeda.models.inference.proportional_fitting import Fit as Fit, ipf as ipf
from jaxeda.models.linkage import Linkage as Linkage
from jaxeda.models.marginal_product import (
    MarginalProduct as MarginalProduct,
    MarginalProductParams as MarginalProductParams,
)
from jaxeda.models.markov_network import (
    MarkovNetwork as MarkovNetwork,
    MarkovNetworkParams as MarkovNetworkParams,
)
from jaxeda.models.network import Network as Network
from jaxeda.models.polytree import Polytree as Polytree, PolytreeParams as PolytreeParams
from jaxeda.models.transformed import (
    Transformed as Transformed,
    TransformedParams as TransformedParams,
)
from jaxeda.models.tree import Tree as Tree, TreeParams as TreeParams
