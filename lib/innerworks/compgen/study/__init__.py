"""The paper's protocol: which masks and which erasures, at which checkpoints.

A module for each step, in this order: `preparation`, `base_model`, `subnetworks`, `scoring`, `sweep`,
`twins`, `curves`. Each reads the files of the steps before it, where `layout` puts them, and is one stage
of dvc.yaml.
"""
