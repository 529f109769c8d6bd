name: diabetes
