"""Sample metadata: TCGA barcodes, label tables and cell calling."""
