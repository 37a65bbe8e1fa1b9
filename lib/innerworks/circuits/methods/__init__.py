"""The methods: attribution, patching, learned scores and what builds on them. They suit any backend."""
