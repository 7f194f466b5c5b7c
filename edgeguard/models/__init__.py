"""The detectors: a folder each, and a line here."""

from edgeguard.models.dstf_gkan.recipe import DstfGkanRecipe
from edgeguard.models.graphfed.recipe import GraphFedRecipe
from edgeguard.models.stag_guardnet.recipe import StagGuardnetRecipe
from edgeguard.models.vae.recipe import (
    VaeGanRecipe,
    VaeGruRecipe,
    VaeLstmRecipe,
    VaeTransformerRecipe,
)
from edgeguard.models.vanet_ddosnet.recipe import VanetDdosnetRecipe
from edgeguard.training.recipe import Recipe

RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe
    for recipe in (
        DstfGkanRecipe,
        GraphFedRecipe,
        StagGuardnetRecipe,
        VaeTransformerRecipe,
        VaeLstmRecipe,
        VaeGruRecipe,
        VaeGanRecipe,
        VanetDdosnetRecipe,
    )
}
