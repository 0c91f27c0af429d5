"""Images and masks, in folders of their own or side by side."""

from ..files.tree import Tree, is_image
from ..pairing.object_masks import object_examples
from ..pairing.references import selected
from ..pairing.stems import paired_examples, partners, starred_part
from ..plan import Plan
from ..splits import Splits
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """An image and a mask belong together if the stars of their globs stand for the same text.

    With `mask_classes`, an image has one file for each of its objects instead.
    """
    masks = [f for f in selected(tree, plan, "masks") if is_image(f) or f.extension == "npy"]
    taken, splits = {file.path for file in masks}, Splits.of(plan)
    images = [file for file in selected(tree, plan) if file.path not in taken]
    if plan.mask_classes:
        findings = Findings(object_examples(images, masks, splits, plan.mask_classes))
        findings.remarks.append(f"The masks are drawn from {len(masks):,} files of one object each")
    else:
        keys = starred_part(tree, plan.images or ()), starred_part(tree, plan.masks or ())
        pairs = paired_examples(images, partners(images, masks, splits, keys), "mask")
        for example, mask in pairs:
            example.mask = mask
        findings = Findings([example for example, _ in pairs])
    if blank := {file.path for file in tree.select(plan.without_masks or (), images)}:
        for example in (e for e in findings.examples if e.id in blank and not e.origin):
            example.fault, example.shapes = None, []
    return findings
