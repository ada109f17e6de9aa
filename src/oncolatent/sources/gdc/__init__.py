"""TCGA's STAR counts from the Genomic Data Commons (GDC)."""
